"""What to tell someone whose file built no kernel."""

import ast
import re

from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.probe import Probe
from ktui.workbench.files.kinds import recognised_kind, where_it_belongs
from ktui.worker.jobs import syntax
from ktui.worker.jobs.decoding import decode_text

_ELSEWHERE = (
    "Profile it with `ktui profile -- {command}`, open its cubin or code object in the Binary pane, "
    "or its trace in the Timeline pane."
)


def refuse_other_languages(path: str) -> None:
    if path.lower().endswith((".cu", ".hip")):
        raise InputError(
            "This is C++, and ktui compiles only TileLang.", _ELSEWHERE.format(command="./PROGRAM")
        )


def refuse_other_kinds(location: Location, found: Probe) -> None:
    """Python runs a file of any name, so only what is plainly something else is refused."""
    if found.is_folder:
        raise InputError(f"{location} is a folder, not a script.", "`ktui FOLDER` offers its files.")
    is_other = found.suffix != ".py" and recognised_kind(found) not in (None, "script")
    if is_other or "\0" in decode_text(found.head):
        raise InputError(f"{location} is not a Python script.", where_it_belongs(found))


def suggest_call(source: str) -> str | None:
    """A call of the file's first kernel function, with 1024 for each argument that has no default."""
    try:
        functions = [node for node in syntax.parse(source).body if isinstance(node, ast.FunctionDef)]
    except (SyntaxError, ValueError, RecursionError):
        return None
    for function in functions:
        is_jit = any("jit" in ast.unparse(decorator) for decorator in function.decorator_list)
        if is_jit or "prim_func" in ast.unparse(function):
            required = function.args.args[: len(function.args.args) - len(function.args.defaults)]
            if constants := re.search(r"""\.const\(['"]([\w, ]+)['"]\)""", ast.unparse(function)):
                sizes = ", ".join(f"{name}=1024" for name in re.findall(r"\w+", constants[1]))
                return f"{function.name}.compile({sizes})"
            return f"{function.name}({', '.join('1024' for _ in required)})"
    return None


def why_no_kernel(path: str, source: str) -> tuple[str, str]:
    """The cause and the next step."""
    if re.search(r"^\s*(?:import|from) triton\b", source, re.MULTILINE) and "tilelang" not in source:
        return "This is a Triton script, and ktui compiles only TileLang.", _ELSEWHERE.format(
            command=f"python {path}"
        )
    call = suggest_call(source) or "matmul(1024, 1024, 1024)"
    return (
        "The script ran to its end and built no TileLang kernel.",
        f"Name a call that builds one: --call '{call}'",
    )
