"""Which registers hold a value that is still needed, at each instruction of a kernel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ktui.model.occupancy import Residency


class RegisterFile(NamedTuple):
    """One kind of register. A set of registers is an integer, in which each kind has a stretch of bits."""

    title: str
    """The vendor's word, such as `VGPRs`."""
    prefix: str
    first: int
    size: int
    is_per_thread: bool
    """Those are the registers that limit the occupancy."""

    def within(self, registers: int) -> int:
        return registers >> self.first & (1 << self.size) - 1


@dataclass(frozen=True, eq=False)
class Pressure:
    """Each sequence has an entry for each instruction, in the order of the code."""

    kernel: str
    files: tuple[RegisterFile, ...]
    places: Sequence[int]
    """Lines of a source, or addresses in a binary."""
    texts: Sequence[str]
    live: Sequence[int | None]
    """The registers that it occupies. `None` if nothing is known, as for code that never runs."""
    writes: Sequence[int]
    arrivals: Mapping[int, Sequence[int]]
    """The instructions that may run just before each. One that is not listed follows its neighbour."""
    spills: Sequence[int]
    """The instructions that move registers to or from the stack, or scalar ones to or from lanes."""
    allocated: int | None
    """Registers for each thread."""
    occupancy: Callable[[int, int, int], Residency | None]
    """For a block's threads, each thread's registers and the block's shared bytes."""
    threads: int
    shared_bytes: int
    dynamic_bytes: int | None
    """The shared memory that the launch adds. `None` if there is some, and nothing has said how much."""
    caveats: tuple[str, ...] = ()
    in_binary: bool = False
    """Whether `places` are addresses."""

    def fit(self, registers: int) -> Residency | None:
        """The occupancy with that many registers for each thread."""
        if self.dynamic_bytes is None:
            return None
        return self.occupancy(self.threads, registers, self.shared_bytes + self.dynamic_bytes)

    def launched(self, threads: int | None, dynamic_bytes: int | None) -> "Pressure":
        """With what is known of the launch."""
        added = self.dynamic_bytes if dynamic_bytes is None else dynamic_bytes
        return replace(self, threads=threads or self.threads, dynamic_bytes=added)


class LiveValue(NamedTuple):
    registers: str
    size: int
    definitions: tuple[int, ...]
    """The instructions that may have written them. It is empty for what the kernel started with."""


class Relief(NamedTuple):
    """What it takes for more waves to fit."""

    registers: int
    """The most that a thread may have."""
    now: Residency
    then: Residency
