"""Tells TileLang's kernel functions by their text."""

import ast
import re

from ktui.languages.features.scripts import Scripts


class TileLangScripts(Scripts):
    def suggest_call(self, function: ast.FunctionDef) -> str | None:
        """Each argument that has no default gets 1024."""
        text = ast.unparse(function)
        is_jit = any("jit" in ast.unparse(decorator) for decorator in function.decorator_list)
        if not (is_jit or "prim_func" in text):
            return None
        if constants := re.search(r"""\.const\(['"]([\w, ]+)['"]\)""", text):
            sizes = ", ".join(f"{name}=1024" for name in re.findall(r"\w+", constants[1]))
            return f"{function.name}.compile({sizes})"
        required = function.args.args[: len(function.args.args) - len(function.args.defaults)]
        return f"{function.name}({', '.join('1024' for _ in required)})"


FEATURE = TileLangScripts
