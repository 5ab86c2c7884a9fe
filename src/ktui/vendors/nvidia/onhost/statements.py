"""The statements of generated CUDA, which has one on each line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_NOT_CODE = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*?\*/|//.*')
_FUNCTION = re.compile(r'extern "C" __global__ .*\{$')


@dataclass
class Statement:
    first: int
    stop: int
    """Its rows, with any pragma before it."""
    head: str
    bodies: list["Body"] = field(default_factory=list)
    """One for a block or a loop, and one for each branch of an `if`."""

    @property
    def is_loop(self) -> bool:
        return bool(self.bodies) and self.head.startswith(("for", "while", "do"))


@dataclass
class Body:
    first: int
    statements: list[Statement]


def code_rows(source: str) -> list[str]:
    """Without strings, comments and indentation."""
    return [_NOT_CODE.sub(lambda m: m[0] if m[0] == '"C"' else "", row).strip() for row in source.split("\n")]


def kernels(rows: Sequence[str]) -> Iterator[Statement]:
    return (_statement(rows, row) for row, text in enumerate(rows) if _FUNCTION.match(text))


def _statement(rows: Sequence[str], first: int) -> Statement:
    row = first
    while rows[row].startswith("#") or not rows[row]:
        row += 1
    statement = Statement(first, row, rows[row])
    if rows[row].startswith("}"):
        return statement
    while not rows[row].endswith((";", "{", "}")):
        row += 1
    while rows[row].endswith("{"):
        body = Body(row + 1, [])
        statement.bodies.append(body)
        row += 1
        while not (inner := _statement(rows, row)).head.startswith("}"):
            body.statements.append(inner)
            row = inner.stop
        row = inner.stop
    statement.stop = row + 1
    return statement
