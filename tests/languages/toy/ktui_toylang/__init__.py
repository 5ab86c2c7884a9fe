"""The adapter for toylang, outside ktui's package."""

from ktui.model.language import Language

LANGUAGE = Language("toylang", "Toylang", __name__, modules=("toylang",))
