"""Finds the whole numbers that a script spells out, such as `8192` or `1 << 13`, and writes others there."""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping

from ktui.worker.jobs import syntax

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Mult: operator.mul,
    ast.LShift: operator.lshift,
    ast.Pow: operator.pow,
}
_LARGEST_EXPONENT = 62


def numbers_in(source: str) -> set[int]:
    return {value for _, value in _literals(syntax.parse(source))}


def named_numbers(source: str) -> set[tuple[str, int]]:
    return {(name, value) for name, node in _bindings(syntax.parse(source)) if (value := _value(node))}


def with_numbers(source: str, changes: Mapping[int | str, int]) -> str:
    """A number is changed wherever it stands, and a name wherever it is given one. No statement moves."""
    lines, tree = source.encode().splitlines(keepends=True), syntax.parse(source)
    names = {node: name for name, node in _bindings(tree) if name in changes}
    keys = ((node, names.get(node, value)) for node, value in _literals(tree))
    found = [(node, changes[key]) for node, key in keys if key in changes]
    for node, value in sorted(found, key=lambda pair: (pair[0].lineno, pair[0].col_offset), reverse=True):
        line = lines[node.lineno - 1]
        lines[node.lineno - 1] = line[: node.col_offset] + str(value).encode() + line[node.end_col_offset :]
    return b"".join(lines).decode()


def _literals(node: ast.AST) -> Iterator[tuple[ast.expr, int]]:
    """Before Python 3.12, the parts of an f-string do not know their columns."""
    if isinstance(node, ast.expr) and node.lineno == node.end_lineno and (value := _value(node)) is not None:
        yield node, value
    elif not isinstance(node, ast.JoinedStr):
        for child in ast.iter_child_nodes(node):
            yield from _literals(child)


def _bindings(tree: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Yields what is assigned to each name or passed under it, and defaults of parameters and options."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                pairs = zip(
                    getattr(target, "elts", [target]), getattr(node.value, "elts", [node.value]), strict=False
                )
                yield from ((name.id, value) for name, value in pairs if isinstance(name, ast.Name))
        elif isinstance(node, ast.arguments):
            yield from zip((one.arg for one in reversed(node.args)), reversed(node.defaults), strict=False)
        elif isinstance(node, ast.Call):
            flags = [
                one.value for one in node.args if isinstance(one, ast.Constant) and str(one.value)[:2] == "--"
            ]
            for keyword in node.keywords:
                is_option = flags and keyword.arg == "default"
                yield (str(flags[0])[2:].replace("-", "_") if is_option else keyword.arg or ""), keyword.value


def _value(node: ast.expr) -> int | None:
    if isinstance(node, ast.Constant):
        return node.value if type(node.value) is int else None
    if not (isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS):
        return None
    left, right = _value(node.left), _value(node.right)
    if left is None or right is None:
        return None
    is_huge = not isinstance(node.op, ast.Mult) and max(right, left.bit_length()) > _LARGEST_EXPONENT
    return None if is_huge else _OPERATORS[type(node.op)](left, right)
