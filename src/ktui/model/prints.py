"""What a kernel printed, grouped."""

from array import array
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class PrintGroup:
    """The values of one message, block and buffer, in the order of printing."""

    message: str
    block: str
    buffer: str
    """Empty for a scalar, which each thread prints."""
    dtype: str
    width: int | None = None
    """Elements in a row, where the output says so."""
    values: "array[float]" = field(default_factory=lambda: array("d"))
    indexes: "array[int]" = field(default_factory=lambda: array("i"))
    threads: "array[int]" = field(default_factory=lambda: array("i"))
    """As `x + 1024 * (y + 1024 * z)`."""


@dataclass(frozen=True)
class Message:
    """Equal lines that hold no value, folded: a failed assertion, or plain text."""

    text: str
    count: int
    is_assertion: bool = False
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Prints:
    groups: tuple[PrintGroup, ...] = ()
    messages: tuple[Message, ...] = ()
    lines: int = 0
    left_out: int = 0
    """Lines past the limits on groups and values. The log has them."""
    log: Path | None = None
