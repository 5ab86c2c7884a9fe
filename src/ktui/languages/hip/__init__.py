"""HIP. All that is C++ in it comes from the CUDA adapter. Projects for AMD name their files `.cu` too."""

from ktui.model.language import Language

LANGUAGE = Language(name="hip", title="HIP", package=__name__, modules=(), suffixes=(".hip", ".cu"))
