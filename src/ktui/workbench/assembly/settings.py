"""Sizes and numbers as people type them."""

import re

from ktui.model.assembly import Dimensions
from ktui.model.errors import InputError

_NUMBER_LIMIT = 2**64


def parse_number(text: str, what: str, lowest: int | None = 0) -> int:
    try:
        number = int(text.encode("ascii"), 10 if text.strip().isdecimal() else 0)
    except ValueError:
        raise InputError(f"{what} must be a whole number, not {text!r}.") from None
    if abs(number) >= _NUMBER_LIMIT or (lowest is not None and number < lowest):
        raise InputError(f"{what} cannot be {number}.")
    return number


def parse_dimensions(text: str, what: str, lowest: int = 1) -> Dimensions:
    """`16,16` or `16x16`. Missing ones are `lowest`."""
    parts = [part for part in re.split(r"[\s,x×()]+", text) if part]
    numbers = [parse_number(part, what, lowest) for part in parts]
    if not 1 <= len(numbers) <= 3 or max(numbers) >= 2**31:
        raise InputError(f"{what} takes one to three numbers below 2³¹, such as 16,16.")
    x, y, z, *_ = (*numbers, lowest, lowest)
    return x, y, z


def parse_assignment(text: str) -> tuple[str, int]:
    name, equals, value = text.rpartition("=")
    if not (name and equals):
        raise InputError(f"{text!r} is not NAME=VALUE.")
    return name.strip(), parse_number(value, name, lowest=None)


def format_dimensions(size: Dimensions) -> str:
    return "×".join(map(str, size[: 3 if size[2] > 1 else 2 if size[1] > 1 else 1]))
