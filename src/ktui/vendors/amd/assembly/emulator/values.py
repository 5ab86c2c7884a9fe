"""What a register holds: 32 bits for each lane, or the reason why they are not known."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ktui.analysis.assembly.formula import Formula

Array = NDArray[Any]
Data = Any
"""An `int` that all lanes share, or an int64 array of waves by lanes. A scalar has one column."""

WORD = 0xFFFF_FFFF


class Unknown(NamedTuple):
    reason: str = ""
    """Completes "The address ...". Empty if only arguments are missing."""
    needs: frozenset[int] = frozenset()
    """The offsets of the argument dwords that it depends on."""

    def joined(self, other: "Unknown | None") -> "Unknown":
        if other is None or other is self or self.reason:
            return self
        return other if other.reason or self.needs <= other.needs else Unknown("", self.needs | other.needs)


class Value:
    """Never changed once it is in a register.

    A lane mask that comes from comparing unknown values is kept as 64 possible worlds, one in each bit of
    `worlds`. Bitwise operations act on every world, so `if`, `else` and their restoring of the exec mask
    cancel exactly as they would on real values.
    """

    __slots__ = ("data", "formula", "fresh", "older", "terms", "valid", "why", "worlds")

    def __init__(self, data: Data, formula: Formula, why: Unknown | None = None, terms: int = 1) -> None:
        self.data = data
        """`None` if no lane is known."""
        self.formula = formula
        self.terms = terms
        """The size of the formula."""
        self.why = why
        self.valid: Array | None = None
        """If only some lanes are known: for each, the worlds in which it is."""
        self.worlds: Array | None = None
        self.fresh: Array | None = None
        """If only some lanes follow the formula: those. The others follow `older`."""
        self.older: Formula = 0


@functools.lru_cache(maxsize=4096)
def constant(number: int) -> Value:
    return Value(number & WORD, number & WORD)


def unknown(reason: str, name: str = "?") -> Value:
    return Value(None, name, Unknown(reason))


ZERO = constant(0)
ONE = constant(1)


def is_zero(data: Data) -> bool:
    return data is not None and not (data if isinstance(data, int) else data.any())


def primitive(symbol: str, function: Callable[..., Data], absorbs_zero: bool = False) -> Callable[..., Value]:
    """Lifts a function of data to one of values, which also builds the formula and spreads the unknown."""

    def apply(*values: Value) -> Value:
        why, terms, fixed = None, 1, True
        parts: list[Formula] = [symbol]
        inputs = []
        for value in values:
            terms += value.terms
            parts.append(value.formula)
            inputs.append(value.data)
            fixed = fixed and type(value.formula) is int
            if value.data is None:
                why = (value.why or Unknown()).joined(why)
        formula = tuple(parts)
        if why is not None:
            if absorbs_zero and any(map(is_zero, inputs)):
                return Value(0, formula, None, terms)
            return Value(None, formula, why, terms)
        data = function(*inputs) & WORD
        if type(data) is not int and not data.ndim:
            data = int(data)
        return Value(data, data, None) if fixed and type(data) is int else Value(data, formula, None, terms)

    return apply
