"""The operations that may still be running at a point in the code."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple


class Pipe(NamedTuple):
    """Operations of one pipe finish in order. Those of different pipes may share a counter."""

    counter: str
    name: str
    limit: int
    """The largest value of the counter."""


Operation = tuple[int, int]
"""An instruction's index, and the registers that it has yet to write, or to read."""

Snapshot = Mapping[Pipe, Mapping[Operation, int]]
"""For each operation, the fewest later ones in its pipe on any path. A wait for that many covers it."""


class Queue:
    def __init__(self, pipe: Pipe, ages: Mapping[Operation, int]) -> None:
        self.pipe = pipe
        self.now = 0
        self.entries = sorted((-age, operation) for operation, age in ages.items())
        """Each with the value of `now` once it was issued, the oldest first."""
        self.registers = 0
        self._recount()

    def issue(self, index: int, registers: int, steps: int) -> None:
        self.now += steps
        self.entries.append((self.now, (index, registers)))
        self.registers |= registers

    def wait(self, limit: int) -> None:
        entries, newest_finished = self.entries, self.now - limit
        if entries and entries[0][0] <= newest_finished:
            self.entries = [entry for entry in entries if entry[0] > newest_finished]
            self._recount()

    def touching(self, registers: int) -> Iterator[tuple[int, Operation]]:
        """With their ages, the newest first."""
        for issued, operation in reversed(self.entries):
            if operation[1] & registers:
                yield self.now - issued, operation

    def ages(self) -> dict[Operation, int]:
        """Beyond the counter's reach all ages are alike, so only the newest use of a register is kept."""
        ages: dict[Operation, int] = {}
        covered, limit = 0, self.pipe.limit
        for issued, operation in reversed(self.entries):
            age = self.now - issued
            if age < limit or operation[1] & ~covered:
                ages.setdefault(operation, min(age, limit))
                covered |= operation[1]
        return ages

    def _recount(self) -> None:
        self.registers = 0
        for _, (_, registers) in self.entries:
            self.registers |= registers


def merge(one: Snapshot, other: Snapshot) -> Snapshot:
    merged = dict(one)
    for pipe, ages in other.items():
        known = merged.get(pipe, {})
        younger = {operation: age for operation, age in ages.items() if age < known.get(operation, age + 1)}
        if younger:
            merged[pipe] = {**known, **younger}
    return merged
