"""The time that a set of stretches covers, counting an overlap once."""

import functools
from collections.abc import Sequence

import numpy as np

from ktui.model.timeline import Array


class Stretches:
    def __init__(self, starts: Array, ends: Array) -> None:
        if (starts[1:] < starts[:-1]).any():
            order = np.argsort(starts, kind="stable")
            starts, ends = starts[order], ends[order]
        if (starts[1:] <= ends[:-1]).any():
            reached = np.maximum.accumulate(ends)
            opens = np.append(True, starts[1:] > reached[:-1])
            starts, ends = starts[opens], reached[np.roll(opens, -1)]
        self.starts, self.ends = starts, ends

    @property
    def length(self) -> int:
        return int((self.ends - self.starts).sum())

    @functools.cached_property
    def _earlier(self) -> Array:
        return np.append(0, np.cumsum(self.ends - self.starts))

    def before(self, times: Array) -> Array:
        """Returns how much they cover before each time."""
        if not len(self.starts):
            return np.zeros(len(times), np.int64)
        last = np.maximum(self.starts.searchsorted(times, "right") - 1, 0)
        inside = np.clip(times, self.starts[last], self.ends[last]) - self.starts[last]
        return np.asarray(self._earlier[last] + inside)

    def shared_with(self, other: "Stretches") -> int:
        return int((self.before(other.ends) - self.before(other.starts)).sum())

    def within(self, ranges: Sequence[tuple[int, int]]) -> "Stretches":
        """No ranges stand for all time."""
        if not ranges:
            return self
        starts, ends = (
            np.concatenate([np.clip(side, *each) for each in ranges]) for side in (self.starts, self.ends)
        )
        return Stretches(starts[ends > starts], ends[ends > starts])
