"""A language whose subject is a source file, which a compiler makes into a program."""

from typing import ClassVar

from ktui.languages.features.feature import LanguageFeature
from ktui.model.tools import ToolSpec


class Programs(LanguageFeature):
    """A language with `suffixes` must have this, and `onhost/compiler.py`."""

    module = "programs"

    compiler: ClassVar[ToolSpec]
    runtime: ClassVar[str]
    """The `Target.runtime` of the targets that it compiles for."""
    kernel_pattern: ClassVar[str] = ""
    """It finds a kernel's definition up to its opening brace, and its group is the name."""
