"""Triton, and Gluon, which comes with it."""

from ktui.model.language import Language

LANGUAGE = Language(
    name="triton",
    title="Triton",
    package=__name__,
    modules=("triton",),
    requirement="Triton 3.6 or newer",
    implied_by=r"\btorch\.compile\b",
    generated_files=r"/triton/language/.*\.py$",
)
