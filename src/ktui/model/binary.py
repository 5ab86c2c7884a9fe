"""What is inside a binary. Offsets count from the start of its object, unless a record says otherwise."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ktui.model.errors import InputError


@dataclass(frozen=True, order=True)
class Damage:
    """A place where a file stops making sense."""

    offset: int
    message: str

    def __str__(self) -> str:
        return f"offset {self.offset:#x} ({self.offset}): {self.message}"


class DamagedError(InputError):
    def __init__(self, offset: int, message: str) -> None:
        self.damage = Damage(offset, message)
        super().__init__(str(self.damage))


@dataclass(frozen=True)
class Field:
    """A node of a tree, with the bytes that hold it."""

    name: str
    value: str = ""
    offset: int = 0
    size: int = 0
    note: str = ""
    children: tuple["Field", ...] = ()


class Row(NamedTuple):
    cells: tuple[str | int, ...]
    offset: int = 0
    size: int = 0


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    rows: Sequence[Row]
    hexadecimal: tuple[str, ...] = ()
    """The columns whose numbers read best in base 16."""

    def text(self, row: Row, column: int) -> str:
        cell = row.cells[column]
        return (
            f"{cell:#x}" if isinstance(cell, int) and self.columns[column] in self.hexadecimal else str(cell)
        )


class TextLine(NamedTuple):
    text: str
    offset: int = 0
    size: int = 0


@dataclass(frozen=True)
class Metadata:
    arguments: Table
    yaml: Sequence[TextLine]


@dataclass(frozen=True)
class Usage:
    """What a kernel needs. `None` is unknown, or has no meaning for the target."""

    vgprs: int | None = None
    """Registers per thread."""
    agprs: int | None = None
    sgprs: int | None = None
    lds_bytes: int | None = None
    scratch_bytes: int | None = None
    vgpr_spills: int | None = None
    sgpr_spills: int | None = None
    kernarg_bytes: int | None = None
    threads: int | None = None
    """The size of a block, or its stated maximum."""
    wave_size: int | None = None


@dataclass(frozen=True)
class Function:
    name: str
    address: int
    offset: int
    size: int
    """Of the code that the file holds, which is 0 if it is cut off."""
    usage: Usage | None = None
    """Only a kernel has one."""


class Instruction(NamedTuple):
    address: int
    size: int
    text: str
    kind: str
    """scalar, vector, tensor, lds, memory, branch, wait or other; `data` for what is no instruction."""
    target: int | None = None
    """The address that it branches to, or helps to compute."""
    note: str = ""

    @property
    def mnemonic(self) -> str:
        return self.text.partition(" ")[0]


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int


@dataclass(frozen=True)
class Listing:
    function: Function
    instructions: Sequence[Instruction]
    labels: Mapping[int, str] = field(default_factory=dict)
    """By address, also for targets outside the function."""
    lines: Mapping[int, SourceLine] = field(default_factory=dict)
    """By the address where each run of a source line starts."""
    frames: Mapping[int, tuple[SourceLine, ...]] = field(default_factory=dict)
    """Likewise, with the lines of inlined functions too, the innermost first. Not every vendor has them."""

    def index_at(self, address: int) -> int | None:
        """Of the instruction that covers an address."""
        index = bisect_right(self.instructions, address, key=lambda found: found.address) - 1
        inside = index >= 0 and address < self.instructions[index].address + self.instructions[index].size
        return index if inside else None

    def mix(self) -> dict[str, int]:
        """How many instructions of each kind, the commonest first."""
        return dict(Counter(found.kind for found in self.instructions if found.kind != "data").most_common())


@dataclass(frozen=True)
class Diagnostic:
    severity: str
    """`error`, `warning` or `note`."""
    message: str
    line: int | None = None
    """In the file that was assembled. For a macro or an include, the line that used it."""
    column: int | None = None


@dataclass(frozen=True)
class Assembled:
    target: str
    data: bytes | None
    """The linked object, or `None` if it failed."""
    commands: tuple[tuple[str, ...], ...]
    output: str
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def errors(self) -> list[Diagnostic]:
        return [found for found in self.diagnostics if found.severity == "error"]


@dataclass(frozen=True)
class Export:
    """Assembly for an object, and what came of assembling it again."""

    text: str
    verified: bool
    identical: bool
    """Code, descriptors and metadata came back byte for byte."""
    differences: tuple[str, ...] = ()
    """The first comes first."""
    notes: tuple[str, ...] = ()
    raw_instructions: int = 0
    raw_descriptors: int = 0
    line_at: Mapping[int, int] = field(default_factory=dict)
    """The line of each instruction, by address."""
    tried: bool = True
    """Whether there was an assembler to try it with."""


def undecoded(function: Function, target: str) -> str:
    """The error for a function that has bytes and no instruction."""
    return f"none of the code of {function.name} decodes as instructions of {target}"
