"""Turns the tree of operations behind an address into a short formula."""

import re
from collections.abc import Mapping
from typing import NamedTuple

Formula = int | str | tuple["Formula", ...]
"""A 32-bit constant, a name, or an operation followed by its arguments."""

_WORD = 0xFFFF_FFFF
_INFIX = ("*", "<<", ">>", "&", "|", "^", "==", "!=", "<", "<=", ">", ">=")
_ALREADY_MASKED = re.compile(r"\((.*) & (?:0x[\da-f]+|\d+)\)")
_TRANSPARENT = ("=", "lane", "mask")
"""Change the width or the packing of a value, but not what it means."""


class _Term(NamedTuple):
    factor: int
    bits: int
    """The bits that may be set, before the factor."""


_Sum = dict[str, _Term]
"""By the text of each term. The constant has the text ""."""


class Renderer:
    """Formulas share their parts, so each part is simplified once."""

    def __init__(self, limits: Mapping[str, int]) -> None:
        """`limits` gives the largest value of some names, which shows the masks that do nothing."""
        self._limits = limits
        self._known: dict[int, tuple[Formula, _Sum]] = {}

    def render(self, formula: Formula) -> str:
        return _text(self._simplify(formula))

    def constant(self, formula: Formula) -> int | None:
        """Its value, if that is the same whatever its names stand for."""
        return _as_constant(self._simplify(formula))

    def _simplify(self, formula: Formula) -> _Sum:
        if isinstance(formula, int):
            return _constant(formula)
        if isinstance(formula, str):
            return _atom(formula, (1 << self._limits.get(formula, _WORD).bit_length()) - 1)
        if id(formula) not in self._known:
            parts = [self._simplify(part) for part in formula[1:]]
            self._known[id(formula)] = (formula, _apply(str(formula[0]), parts))
        return self._known[id(formula)][1]


def _constant(value: int) -> _Sum:
    value = (value + 2**31 & _WORD) - 2**31
    return {"": _Term(value, 1)} if value else {}


def _as_constant(terms: _Sum) -> int | None:
    return None if terms.keys() - {""} else terms[""].factor & _WORD if terms else 0


def _term_bits(term: _Term) -> int:
    factor, bits = term
    if factor < 0:
        return factor & _WORD if bits == 1 else _WORD
    if factor & factor - 1 == 0 or bits == 1:
        return factor * bits & _WORD
    return (1 << (factor * bits).bit_length()) - (factor & -factor) & _WORD


def _disjoint(terms: _Sum) -> bool:
    masks = [_term_bits(term) for term in terms.values()]
    return sum(masks).bit_count() == sum(mask.bit_count() for mask in masks)


def _bits(terms: _Sum) -> int:
    masks = [_term_bits(term) for term in terms.values()]
    if _disjoint(terms):
        return sum(masks)
    return (1 << sum(masks).bit_length()) - min(mask & -mask for mask in masks if mask) & _WORD


def _add(left: _Sum, right: _Sum, scale: int = 1) -> _Sum:
    if not right:
        return left
    total = dict(left)
    for text, (factor, bits) in right.items():
        factor = (factor * scale + (total[text].factor if text in total else 0) + 2**31 & _WORD) - 2**31
        total[text] = _Term(factor, bits)
    return {text: term for text, term in total.items() if term.factor and term.bits}


def _text(terms: _Sum, enclosed: bool = False) -> str:
    ordered = sorted(terms.items(), key=lambda item: (not item[0], item[1].factor < 0))
    text = ""
    for name, (factor, _) in ordered:
        size = _number(abs(factor))
        part = size if not name else name if size == "1" else f"{size}*{name}"
        text += f" {'-' if factor < 0 else '+'} {part}" if text else ("-" if factor < 0 else "") + part
    simple = len(terms) <= 1 and all(factor == 1 or not name for name, (factor, _) in terms.items())
    return f"({text})" if enclosed and not simple else text or "0"


def _number(value: int) -> str:
    return hex(value) if value > 2**16 - 2 and value % 1000 else str(value)


def _atom(text: str, bits: int = _WORD) -> _Sum:
    return {text: _Term(1, bits)} if bits else {}


def _masked(terms: _Sum, mask: int) -> _Sum:
    bits = _bits(terms)
    if bits & ~mask == 0:
        return terms
    kept = {text: term for text, term in terms.items() if _term_bits(term) & mask}
    if len(kept) < len(terms) and _disjoint(terms):
        return _masked(kept, mask)
    if (value := _as_constant(terms)) is not None:
        return _constant(value & mask)
    (text, term), *others = terms.items()
    if not others and term.factor == 1 and (inner := _ALREADY_MASKED.fullmatch(text)):
        return _atom(f"({inner[1]} & {_number(bits & mask)})", bits & mask)
    shown = mask if bits == _WORD else mask & (1 << bits.bit_length()) - 1
    return _atom(f"({_text(terms, True)} & {_number(shown)})", bits & mask)


def _shifted(terms: _Sum, count: int) -> _Sum:
    if not count:
        return terms
    if _disjoint(terms):
        whole = {
            t: _Term(term.factor >> count, term.bits)
            for t, term in terms.items()
            if term.factor > 0 and term.factor % 2**count == 0
        }
        rest = {t: term for t, term in terms.items() if t not in whole and _term_bits(term) >> count}
        if len(rest) < len(terms):
            return _add(whole, _shifted(rest, count))
    if (value := _as_constant(terms)) is not None:
        return _constant(value >> count)
    return _atom(f"({_text(terms, True)} >> {count})", _bits(terms) >> count)


def _apply(symbol: str, parts: list[_Sum]) -> _Sum:
    if symbol in _TRANSPARENT or (symbol == "either" and parts[0] == parts[1]):
        return parts[0]
    if symbol == "?":
        return _atom("({} ? {} : {})".format(*map(_text, parts)), _bits(parts[1]) | _bits(parts[2]))
    if symbol == "either":
        return _atom("({} or {})".format(*map(_text, parts)), _bits(parts[0]) | _bits(parts[1]))
    if len(parts) == 2 and (folded := _fold(symbol, *parts)) is not None:
        return folded
    if symbol in _INFIX and len(parts) == 2:
        left, right = (_text(part, True) for part in parts)
        bits = _bits(parts[0]) | _bits(parts[1]) if symbol in ("&", "|", "^") else _WORD
        return _atom(f"{left}*{right}" if symbol == "*" else f"({left} {symbol} {right})", bits)
    return _atom(f"{symbol}({', '.join(map(_text, parts))})")


def _fold(symbol: str, left: _Sum, right: _Sum) -> _Sum | None:
    if symbol in ("+", "-"):
        return _add(left, right, -1 if symbol == "-" else 1)
    if symbol in ("|", "^") and _bits(left) & _bits(right) == 0:
        return _add(left, right)
    if symbol in ("*", "&") and _as_constant(left) is not None:
        left, right = right, left
    if (number := _as_constant(right)) is None:
        return None
    if symbol in ("*", "<<"):
        return _add({}, left, number if symbol == "*" else 1 << (number & 63))
    if symbol == "&":
        return _masked(left, number)
    if symbol == ">>" or (symbol == "sar" and _bits(left) < 2**31):
        return _shifted(left, number & 31)
    return None
