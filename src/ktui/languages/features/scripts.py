"""Reading a script's text, without running it."""

import ast

from ktui.languages.features.feature import LanguageFeature
from ktui.model.project import KernelMarks


class Scripts(LanguageFeature):
    module = "scripts"

    def kernel_marks(self) -> KernelMarks | None:
        """Returns how its kernels are told in a project's files, for `ktui list` and the front door."""
        return None

    def suggest_call(self, function: ast.FunctionDef) -> str | None:
        """Returns a call that would build a kernel, if this function of the script makes one."""
        return None
