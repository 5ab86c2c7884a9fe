"""Explains a conflict between two layouts: the lines that cause it, and where the layouts differ."""

import ast
import itertools
import operator
import re
from collections.abc import Mapping
from dataclasses import replace

from ktui.model.kernel import Failure, Kernel

_CONFLICT = re.compile(r"Layout infer conflict between (\w+) and (\w+)|Get different layout for (\w+)")
_FRAGMENT = re.compile(r"Fragment\(\(([\d, ]+)\) ->.*?forward_thread: (.*?), forward_index")
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_AXES = ("_i", "_j")
_SIDE = 8
_MOST_SEARCHED = 1 << 14


def explain_conflict(kernel: Kernel, failure: Failure) -> Failure | None:
    """Returns `None` if the failure is not such a conflict."""
    if not (conflict := _CONFLICT.search(failure.message)):
        return None
    names = set(filter(None, conflict.groups()))
    using_all = [op for op in kernel.operations if names <= {*op.reads, *op.writes} and op.kind != "fill"]
    fixing = [op.line for op in kernel.operations if op.kind == "gemm" and names & {*op.reads, *op.writes}]
    if not using_all:
        return None
    buffers = " and ".join(sorted(names))
    lines = [f"The layouts of {buffers} conflict here: the elements that meet are in different threads."]
    if fixing:
        lines.append(
            f"T.gemm fixes them on line{'s' if fixing[1:] else ''} {' and '.join(map(str, fixing))}."
        )
    lines += ["Pass one through shared memory, or give the products the same split of warps."]
    lines += [*_side_by_side(failure.message), failure.message]
    # A lone buffer is given its second layout by one of its later uses.
    line = using_all[0 if len(names) > 1 else -1].line
    return replace(
        failure, message="\n".join(lines), file=kernel.file, line=line, line_is_exact=len(using_all) == 1
    )


def _side_by_side(message: str) -> list[str]:
    """Draws the thread that holds each element, from the first place where two layouts differ."""
    fragments = _FRAGMENT.findall(message)[:2]
    if len(fragments) != 2 or fragments[0][0] != fragments[1][0]:
        return []
    sides = [int(side) for side in re.findall(r"\d+", fragments[0][0])]
    if len(sides) > len(_AXES):
        return []
    rows, columns = sides if len(sides) == 2 else (1, sides[0])

    def threads(row: int, column: int) -> list[int]:
        index = dict(zip(_AXES, (row, column)[-len(sides) :], strict=False))
        return [_value(formula, index) for formula in formulas]

    try:
        formulas = [ast.parse(text, mode="eval").body for _, text in fragments]
        elements = itertools.islice(itertools.product(range(rows), range(columns)), _MOST_SEARCHED)
        first = next((place for place in elements if len(set(threads(*place))) > 1), None)
    except (SyntaxError, ValueError):
        return []
    if first is None:
        return []
    top, left = (index - index % _SIDE for index in first)
    across = range(left, min(columns, left + _SIDE))
    drawn = [f"The thread of each element from [{top}, {left}] on, in the two layouts. ! marks a difference."]
    for row in range(top, min(rows, top + _SIDE)):
        pairs = [threads(row, column) for column in across]
        halves = (
            "".join(f"{pair[side]:3}{' ' if pair[0] == pair[1] else '!'}" for pair in pairs)
            for side in (0, 1)
        )
        drawn.append(" │ ".join(halves))
    return drawn


def _value(node: ast.expr, index: Mapping[str, int]) -> int:
    """Of a replicated element, it gives the first thread."""
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.Name):
        return index.get(node.id, 0)
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return int(_OPERATORS[type(node.op)](_value(node.left, index), _value(node.right, index)))
    raise ValueError(f"{ast.unparse(node)} is not integer arithmetic")
