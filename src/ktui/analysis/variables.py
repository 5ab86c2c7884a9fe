"""Finds the variables in a line of IR or C-like source, and where each was bound."""

import functools
import keyword
import re
from collections.abc import Sequence
from typing import NamedTuple

Variable = tuple[str, int]
"""A name and the row that last bound it: printers use a name again once its scope has ended."""

UNBOUND = -1

_SCANNED_COLUMNS = 20_000
_RESERVED = (*keyword.kwlist, "T", "I", "void", "int", "float", "const", "auto", "char", "unsigned")
# Strings and numbers are skipped whole. Attributes, calls and keyword arguments are not variables.
_NAME = re.compile(
    rf""""[^"]*"|\.\w+|::\w+|\d\w*|(?:{"|".join(_RESERVED)})\b|\w+(?:\(|=(?!=))|([^\W\d]\w*)"""
)
_PYTHON_TARGETS = re.compile(r"for ([\w, ]+?) in |(\w+(?:, \w+)*)(?::[^=]+)? = |with .* as \(?([\w, ]+)\)?:$")
_PYTHON_PARAMETER = re.compile(r"[(,] ?(\w+)(?=[:,)])")
_C_DECLARATION = re.compile(r"(?<=[\w*&>]) (?<!return )(?<! [*&>] )(?<! (?:&&|>>) )(\w+)(?= =[^=]|[;\[,)])")


class ScannedLine(NamedTuple):
    shape: str
    """The line with its variables blanked out."""
    names: tuple[str, ...]
    binds: dict[str, int]
    """For each name that it binds, the position in `names` where it does so."""


@functools.lru_cache(maxsize=8192)
def scan(line: str) -> ScannedLine:
    """`line` has no indentation. Most lines outlive many passes, hence the cache."""
    if len(line) > _SCANNED_COLUMNS:
        return ScannedLine(line, (), {})
    pieces: list[str] = []
    names: list[str] = []
    position = 0
    for match in _NAME.finditer(line):
        if match.lastindex:
            pieces.append(line[position : match.start()])
            names.append(match[1])
            position = match.end()
    shape = "\0".join([*pieces, line[position:]])
    return ScannedLine(
        shape, tuple(names), {name: names.index(name) for name in _bound(line) if name in names}
    )


def _bound(line: str) -> list[str]:
    if line.startswith("def "):
        return _PYTHON_PARAMETER.findall(line)
    if line.endswith((";", "{", ")")) and not _PYTHON_TARGETS.match(line):
        return _C_DECLARATION.findall(line)
    if line.endswith(";"):
        return []  # An assignment in C binds nothing.
    targets = _PYTHON_TARGETS.match(line)
    return re.findall(r"\w+", targets[targets.lastindex or 0]) if targets else []


def resolve(lines: Sequence[ScannedLine]) -> list[list[Variable]]:
    """The variable behind each name of each line."""
    bound_at: dict[str, int] = {}
    resolved = []
    for row, line in enumerate(lines):
        variables = [(name, bound_at.get(name, UNBOUND)) for name in line.names]
        for name, position in line.binds.items():
            bound_at[name] = row
            variables[position] = (name, row)
        resolved.append(variables)
    return resolved
