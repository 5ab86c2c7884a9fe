"""Reading a script's text, without running it."""

import ast

from ktui.languages.features.feature import LanguageFeature


class Scripts(LanguageFeature):
    module = "scripts"

    def suggest_call(self, function: ast.FunctionDef) -> str | None:
        """Returns a call that would build a kernel, if this function of the script makes one."""
        return None
