"""Integer expressions, with the operators and precedence of LLVM's assembler or of C."""

import functools
import operator
import re
from collections.abc import Callable, Mapping

Lookup = Callable[[str], int | None]
Tree = int | str | tuple["Tree", ...]

NESTING_LIMIT = 64
TOKEN_LIMIT = 512
NAME = r"[A-Za-z_.$][\w.$]*"

_TOKEN = re.compile(rf"\s*(\d\w*|{NAME}|'\\?.'|<<|>>|<=|>=|==|!=|<>|&&|\|\||\S)", re.ASCII)
_NUMBER = re.compile(r"(0x[\da-f]{1,32}|0b[01]{1,64}|\d{1,24})u?l{0,2}", re.ASCII)
_IS_NAME = re.compile(NAME, re.ASCII).fullmatch
_MASK = 2**64 - 1
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}


def _levels(*levels: str) -> dict[str, int]:
    return {symbol: rank for rank, level in enumerate(levels, 1) for symbol in level.split()}


_ASSEMBLER_LEVELS = _levels("||", "&&", "== != <> < <= > >=", "+ -", "| ! ^ &", "* / % << >>")
_C_LEVELS = _levels("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")


class ExpressionError(ValueError):
    pass


class UndefinedSymbolError(ExpressionError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} has no value")
        self.name = name


def _divide(left: int, right: int) -> int:
    if right == 0:
        raise ExpressionError("division by zero")
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)


_COMPARISONS: Mapping[str, Callable[[int, int], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OPERATIONS: Mapping[str, Callable[..., int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda left, right: left - _divide(left, right) * right,
    "<<": lambda left, right: left << (right & 63),
    ">>": lambda left, right: (left & _MASK) >> (right & 63),
    "|": operator.or_,
    "&": operator.and_,
    "^": operator.xor,
    "!": lambda left, right: left | ~right,
    "&&": lambda left, right: int(bool(left and right)),
    "||": lambda left, right: int(bool(left or right)),
    "unary-": operator.neg,
    "unary+": operator.pos,
    "unary~": operator.invert,
    "unary!": lambda value: int(not value),
    "max": lambda *values: max(values),
    "or": lambda *values: functools.reduce(operator.or_, values),
    "alignto": lambda value, unit=1, *_: _divide(value + unit - 1, unit) * unit,
}


def evaluate(text: str, lookup: Lookup, *, c_rules: bool = False) -> int:
    """A signed 64-bit value. To the assembler a true comparison is -1, and `|` binds tighter than `+`."""
    return _value(_parse(text, c_rules), lookup, 1 if c_rules else -1)


def _value(tree: Tree, lookup: Lookup, true: int) -> int:
    if isinstance(tree, int):
        return tree
    if isinstance(tree, str):
        if (value := lookup(tree)) is None:
            raise UndefinedSymbolError(tree)
        return value
    symbol, arguments = str(tree[0]), [_value(branch, lookup, true) for branch in tree[1:]]
    if symbol in _COMPARISONS:
        return true if _COMPARISONS[symbol](*arguments) else 0
    return _signed(_OPERATIONS[symbol](*arguments))


def _signed(value: int) -> int:
    return (value + 2**63 & _MASK) - 2**63


@functools.lru_cache(maxsize=16384)
def _parse(text: str, c_rules: bool) -> Tree:
    tokens: list[str] = _TOKEN.findall(text.strip())[::-1]
    if len(tokens) > TOKEN_LIMIT:
        raise ExpressionError(f"more than {TOKEN_LIMIT} terms")
    levels = _C_LEVELS if c_rules else _ASSEMBLER_LEVELS

    def take(expected: str) -> bool:
        return bool(tokens) and tokens[-1] == expected and bool(tokens.pop())

    def binary(lowest: int, depth: int) -> Tree:
        left = primary(depth)
        while tokens and levels.get(tokens[-1], 0) >= lowest:
            symbol = tokens.pop()
            left = (symbol, left, binary(levels[symbol] + 1, depth + 1))
        return left

    def primary(depth: int) -> Tree:
        if depth > NESTING_LIMIT:
            raise ExpressionError(f"nested more than {NESTING_LIMIT} deep")
        if not tokens:
            raise ExpressionError("a value is missing")
        token = tokens.pop()
        if token in ("-", "+", "~", "!"):
            return (f"unary{token}", primary(depth + 1))
        if token in ("(", "["):
            return closed(binary(1, depth + 1), ")" if token == "(" else "]")
        if token in ("max", "or", "alignto") and take("("):
            arguments = [binary(1, depth + 1)]
            while take(","):
                arguments.append(binary(1, depth + 1))
            return closed((token, *arguments), ")")
        return token if _IS_NAME(token) else _literal(token)

    def closed(tree: Tree, bracket: str) -> Tree:
        if not take(bracket):
            raise ExpressionError(f"{bracket} is missing")
        return tree

    tree = binary(1, 0)
    if tokens:
        raise ExpressionError(f"{tokens[-1]} is unexpected")
    return tree


def _literal(token: str) -> int:
    if len(token) > 2 and token[0] == "'":
        return ord(_ESCAPES.get(token[2], token[2]) if len(token) == 4 else token[1])
    number = _NUMBER.fullmatch(token.lower())
    digits = number[1] if number else ""
    try:
        return _signed(int(digits, 8 if digits.startswith("0") and digits.isdigit() else 0))
    except ValueError:
        raise ExpressionError(f"{token} is not an integer") from None
