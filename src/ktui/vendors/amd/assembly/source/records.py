"""What reading a source file yields."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ktui.model.assembly import Symbol
from ktui.vendors.amd.isa import Instruction


class Line(NamedTuple):
    """Without its comment."""

    text: str
    file: str
    number: int


class Statement(NamedTuple):
    instruction: Instruction
    """With its symbols resolved. Data among the code has a directive for a mnemonic."""
    line: int
    """In the main file: its own, or that of the outermost macro use or include."""
    written: Line
    """Where its text stands, with macro arguments filled in."""


class Padding(NamedTuple):
    """A directive that adds bytes to the code, such as an alignment."""

    directive: str
    numbers: tuple[int | None, ...]

    def end(self, start: int) -> int | None:
        """The offset after it, if that can be told."""
        count, size, *_ = (*self.numbers, 1, 1)
        if count is None or count < 0:
            return None
        if "align" in self.directive:
            return start + -start % (2 ** min(count, 32) if "p2" in self.directive else max(count, 1))
        if self.directive == ".fill":
            return None if size is None else start + count * size
        return start + count if self.directive in (".zero", ".space", ".skip") else None


class Fault(NamedTuple):
    """Something that the assembler would refuse, or that ktui cannot follow."""

    line: int
    message: str


class LimitError(Exception):
    """Reading cannot go on."""


@dataclass
class Source:
    path: str
    texts: dict[str, str] = field(default_factory=dict)
    """Of the main file and each included one, by path."""
    statements: list[Statement] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    """The index of the statement that follows each."""
    places: dict[int, int] = field(default_factory=dict)
    """The statement that each branch, or each addition to the PC, leads to."""
    words: dict[int, bytes] = field(default_factory=dict)
    """The bytes of each statement that was written as data, by its index before they were decoded."""
    sizes: dict[int, int] = field(default_factory=dict)
    """Of the statements that were decoded from those."""
    paddings: dict[int, list[Padding]] = field(default_factory=dict)
    """By the statement before which the assembler adds them."""
    constants: dict[str, int] = field(default_factory=dict)
    """As they stand at the end of the file."""
    symbols: list[Symbol] = field(default_factory=list)
    """Each place that defines one, in order."""
    functions: set[str] = field(default_factory=set)
    descriptors: dict[str, dict[str, int]] = field(default_factory=dict)
    """By kernel, its `.amdhsa_` settings without that prefix."""
    data: dict[str, bytearray] = field(default_factory=dict)
    """The bytes after each label that ends in `.kd`."""
    metadata: str = ""
    target: str | None = None
    marks: set[tuple[int, str]] = field(default_factory=set)
    """The statement and the memory space of each `print "layout ..."`."""
    includes: dict[str, str] = field(default_factory=dict)
    """The path of each included file, by its name as written."""
    lacks_includes: bool = False
    is_listing: bool = False
    """It is what `llvm-objdump -d` printed, which no assembler takes."""
    faults: list[Fault] = field(default_factory=list)
