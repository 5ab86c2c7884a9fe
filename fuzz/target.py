"""A target reads an input as ktui would, and goes on to what is made of the result."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ktui.model.errors import KtuiError
from ktui.model.location import Location

ROOT = Path(__file__).parents[1]
NOWHERE = Location("input")
SEPARATOR = b"\n\f"
"""Between the files of an input that has several."""


class Target(NamedTuple):
    read: Callable[[bytes], object]
    seeds: Callable[[], list[bytes]]
    """Small, valid inputs to start from."""
    refusal: type[Exception] = KtuiError
    """The parser's stated error."""

    def run(self, data: bytes) -> None:
        with contextlib.suppress(KtuiError, self.refusal):
            self.read(data)


def files(*patterns: str) -> list[bytes]:
    return [path.read_bytes() for pattern in patterns for path in sorted(ROOT.glob(pattern))]
