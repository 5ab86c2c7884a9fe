"""Recovers the script's reference as a function, so that it can be asked about other inputs.

A check sees only two tensors. The statements that lead from the kernel's inputs to the expected one are
read from the script's text, and trusted only if they give that tensor again.
"""

import ast
import linecache
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch

from ktui.worker.jobs import syntax
from ktui.worker.run.correctness.recorder import RecordedLaunch
from ktui.worker.run.provenance.origins import origin_of, tensors_in
from ktui.worker.run.reference import expected_outputs
from ktui.worker.run.script_run import ScriptRun
from ktui.worker.run.tensors.snapshots import copies

Reference = Callable[[list[Any], Mapping[int, int], Mapping[str, tuple[Any, Any]]], Any]
"""Takes a launch's arguments, the new size for each old one that changed, and jit arguments old and new."""

NO_REFERENCE = "The script's reference could not be recovered as a function. Name one with --reference."

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


@dataclass(frozen=True)
class _Caller:
    file: str
    line: int
    function: str
    names: dict[str, Any]


class CheckSite:
    """Made inside a check, while the script's frames are alive."""

    def __init__(self, run: ScriptRun) -> None:
        self._run = run
        self._callers: list[_Caller] = []
        self._programs: list[Callable[..., Any]] = []
        frame: FrameType | None = sys._getframe()
        while frame:
            code = frame.f_code
            if code.co_filename in run.script.files:
                names = {**frame.f_globals, **frame.f_locals}
                self._callers.append(_Caller(code.co_filename, frame.f_lineno, code.co_name, names))
            else:
                taken = [name for name in run.reference_parameters if name in code.co_varnames]
                self._programs += [frame.f_locals[name] for name in taken]
            frame = frame.f_back

    def reference(self, launch: RecordedLaunch, output: int) -> Reference | None:
        expectation = launch.expected[output]
        found = self._candidates(launch, output)
        for candidate in (way for one in found for way in (one, _as_in_the_script(one))):
            try:
                if not expectation.errors(candidate(copies(launch.inputs), {}, {})).wrong.any():
                    return candidate
            except Exception:  # The user's own code, on a guess of ours.
                continue
        return None

    def _candidates(self, launch: RecordedLaunch, output: int) -> Iterator[Reference]:
        kernel, given = launch.kernel, self._run.request.reference
        position = kernel.output_indices.index(output)
        if given:
            yield lambda args, *_: expected_outputs(given, vars(self._run.script.module), kernel, args)[
                position
            ]
        for program in self._programs:
            yield lambda args, *_, program=program: list(tensors_in(program(*args)))[position]
        for caller in self._callers:
            statements = _statements(caller)
            for operand in _operands(statements, caller.line):
                if candidate := _slice(caller, statements, operand, launch, tuple(self._run.kernel_types)):
                    yield candidate


def _as_in_the_script(reference: Reference) -> Reference:
    """With the stand-in for a device, which a reference that says `.cuda()` needs in a CPU preview."""

    def observed(*args: Any) -> Any:
        with torch._C._EnableTorchFunction():
            return reference(*args)

    return observed


def _statements(caller: _Caller) -> list[ast.stmt]:
    """The simple statements of the caller's own scope, in order."""
    scope: ast.AST = syntax.parse("".join(linecache.getlines(caller.file)))
    for node in ast.walk(scope):
        is_caller = isinstance(node, ast.FunctionDef) and node.name == caller.function
        if is_caller and node.lineno <= caller.line <= node.end_lineno:  # type: ignore[attr-defined]
            scope = node

    def walk(parent: ast.AST) -> Iterator[ast.stmt]:
        for child in ast.iter_child_nodes(parent):
            if isinstance(child, ast.stmt) and not hasattr(child, "body"):
                yield child
            elif isinstance(child, ast.If):
                yield ast.copy_location(ast.Expr(child.test), child.test)
            if not isinstance(child, (*_SCOPES, ast.expr)):
                yield from walk(child)

    return [statement for statement in walk(scope) if statement.lineno <= caller.line]


def _operands(statements: list[ast.stmt], line: int) -> Iterator[ast.expr]:
    for statement in statements:
        if (statement.end_lineno or 0) >= line:
            for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call)):
                yield from [*reversed(call.args), *(keyword.value for keyword in call.keywords)]
                if isinstance(call.func, ast.Attribute):
                    yield call.func.value


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {
        name.id for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, context)
    }


def _changes(statement: ast.stmt) -> set[str]:
    """Also what it changes in place, by `x[i] = ...` or `x.add_(...)`."""
    if isinstance(statement, ast.Assign):
        roots = [getattr(target, "value", target) for target in statement.targets]
        return _names(statement, ast.Store) | {root.id for root in roots if isinstance(root, ast.Name)}
    method = getattr(getattr(statement, "value", None), "func", None)
    if isinstance(statement, ast.Expr) and isinstance(method, ast.Attribute) and method.attr.endswith("_"):
        return _names(method.value, ast.Load)
    return _names(statement, ast.Store)


def _slice(
    caller: _Caller,
    statements: list[ast.stmt],
    operand: ast.expr,
    launch: RecordedLaunch,
    kernel_types: tuple[type, ...],
) -> Reference | None:
    inputs = {
        name: position
        for name, value in caller.names.items()
        for position, arg in enumerate(launch.originals)
        if value is arg
        and isinstance(arg, torch.Tensor)
        and not launch.kernel.passed_parameters[position].output
    }
    read = _names(operand, ast.Load)
    needed = read - inputs.keys()
    steps: list[ast.stmt] = []
    for statement in reversed([s for s in statements if (s.end_lineno or 0) < caller.line]):
        if any(
            next(tensors_in(caller.names.get(name)), None) is not None
            for name in _changes(statement) & needed
        ):
            steps.insert(0, statement)
            needed -= set() if isinstance(statement, ast.AugAssign) else _names(statement, ast.Store)
            read |= _names(statement, ast.Load)
            needed |= _names(statement, ast.Load) - inputs.keys()
    values = [caller.names.get(name) for name in read - inputs.keys()]
    uses_kernel = any(isinstance(value, kernel_types) for value in values)
    if (
        uses_kernel
        or any(output.kernel == launch.kernel.index for output in origin_of(values).outputs)
        or not read & inputs.keys()
    ):
        return None
    body = compile(ast.Module(steps, []), caller.file, "exec")
    result = compile(ast.Expression(operand), caller.file, "eval")

    def reference(args: list[Any], sizes: Mapping[int, int], arguments: Mapping[str, tuple[Any, Any]]) -> Any:
        numbers = {name: value for name, value in caller.names.items() if type(value) is int}
        resized = {name: sizes[value] for name, value in numbers.items() if value in sizes}
        resized |= {name: new for name, (old, new) in arguments.items() if numbers.get(name) == old}
        names = {**caller.names, **resized, **{name: args[position] for name, position in inputs.items()}}
        exec(body, names)
        return torch.as_tensor(eval(result, names))

    return reference
