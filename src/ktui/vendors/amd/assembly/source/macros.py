"""Assembler macros: their parameters, arguments and substitution."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ktui.vendors.amd.assembly.source.expressions import NAME, ExpressionError
from ktui.vendors.amd.assembly.source.lines import LINE_LIMIT
from ktui.vendors.amd.assembly.source.records import LimitError, Line

_PIECE = re.compile(r"""(?<!\\)"(?:[^"\\]|\\.)*"|\s+|[-+*/%&|^<>=!~]+|[^\s,()\[\]"+*/%&|^<>=!~-]+|.""")
_OPERATOR_CHARACTERS = "-+*/%&|^<>=!~"
_PARAMETER = re.compile(rf"({NAME})(?::(req|vararg))?(?:=(.*))?")
_KEYWORD = re.compile(rf"({NAME})=(?!=)(.*)")
_REFERENCE = re.compile(r"\\(\(\)|[@+]|[\w$.]+)")
_BARE_REFERENCE = re.compile(r"\\(\(\)|[@+]|[\w$.]+)|([A-Za-z_$.][\w$.]*)&?")


def split_arguments(text: str) -> list[str]:
    """Commas part arguments, and so do spaces that touch no operator."""
    arguments, depth, spaced = [""], 0, False
    for piece in _PIECE.findall(text.strip()):
        if piece.isspace() and depth == 0:
            spaced = True
            continue
        last = arguments[-1]
        if piece == "," and depth == 0:
            arguments.append("")
        elif spaced and last and last[-1] not in _OPERATOR_CHARACTERS and piece[0] not in "-+*/&|^<>=!~":
            arguments.append(piece)
        else:
            arguments[-1] += piece
        depth = max(0, depth + (piece in ("(", "[")) - (piece in (")", "]")))
        spaced = False
    return [] if arguments == [""] else arguments


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def substitute(body: Sequence[Line], values: Mapping[str, str], bare_names: bool = False) -> list[Line]:
    """Fills in `\\name`; with `bare_names`, as after `.altmacro`, also `name`."""

    def replace(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return "" if name == "()" else values.get(name, match[0])

    def fill(line: Line) -> Line:
        text = (_BARE_REFERENCE if bare_names else _REFERENCE).sub(replace, line.text).strip()
        if len(text) > LINE_LIMIT:
            raise LimitError(f"A macro makes a line of more than {LINE_LIMIT:,} characters.")
        return Line(text, line.file, line.number)

    return [fill(line) if bare_names or "\\" in line.text else line for line in body]


@dataclass
class Macro:
    name: str
    defaults: dict[str, str]
    required: set[str]
    takes_rest: bool
    body: Sequence[Line]
    uses: int = 0

    @classmethod
    def define(cls, header: str, body: Sequence[Line]) -> "Macro":
        name, *parameters = [part for part in split_arguments(header) if part] or [""]
        matches = [match for text in parameters if (match := _PARAMETER.fullmatch(text))]
        defaults = {match[1]: unquoted(match[3] or "") for match in matches}
        required = {match[1] for match in matches if match[2] == "req"}
        return cls(name, defaults, required, bool(matches) and matches[-1][2] == "vararg", body)

    def bind(self, text: str, compute: Callable[[str], int] | None) -> dict[str, str]:
        """`compute` evaluates the `%EXPR` arguments that `.altmacro` allows."""
        values, names = dict(self.defaults), list(self.defaults)
        arguments = split_arguments(text)
        for position, argument in enumerate(arguments):
            if self.takes_rest and position == len(names) - 1:
                values[names[-1]] = ", ".join(arguments[position:])
                break
            keyword = _KEYWORD.fullmatch(argument)
            if keyword and keyword[1] in values:
                name, argument = keyword[1], keyword[2]
            elif position < len(names):
                name = names[position]
            else:
                raise ExpressionError(f"the macro {self.name} has too many arguments")
            if compute and argument.startswith("%"):
                argument = str(compute(argument[1:]))
            values[name] = unquoted(argument) if argument else values[name]
        if missing := [name for name in names if name in self.required and not values[name]]:
            raise ExpressionError(f"the macro {self.name} needs a value for {missing[0]}")
        return values
