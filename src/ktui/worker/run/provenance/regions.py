"""Which bytes of a block of memory a view takes."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy
from numpy.lib.stride_tricks import as_strided


@dataclass(frozen=True)
class Region:
    """All figures are in bytes, and count from the start of the block."""

    start: int
    item: int
    axes: tuple[tuple[int, int], ...]
    """The stride and the length of each axis that adds elements, by rising stride."""

    @classmethod
    def of(cls, start: int, item: int, strides: Sequence[int], shape: Sequence[int]) -> "Region":
        """Views that take the same elements in another order give equal regions."""
        if 0 in shape:
            return cls(start, 0, ())
        axes = [
            (stride, length) for stride, length in zip(strides, shape, strict=True) if stride and length > 1
        ]
        start += sum(stride * (length - 1) for stride, length in axes if stride < 0)
        merged: list[tuple[int, int]] = []
        for stride, length in sorted((abs(stride), length) for stride, length in axes):
            if merged and stride == math.prod(merged[-1]):
                merged[-1] = (merged[-1][0], merged[-1][1] * length)
            else:
                merged.append((stride, length))
        return cls(start, item, tuple(merged))

    @cached_property
    def end(self) -> int:
        return self.start + self.item + sum(stride * (length - 1) for stride, length in self.axes)

    @property
    def is_dense(self) -> bool:
        return not self.axes or (len(self.axes) == 1 and self.axes[0][0] == self.item)

    def may_overlap(self, other: "Region") -> bool:
        """Two blocks of columns of one matrix do not. Finer patterns may, and still share no byte."""
        if self.start >= other.end or other.start >= self.end:
            return False
        if self.is_dense or other.is_dense:
            return True
        return not any(self._lies_between_rows(other, stride) for stride, _ in self.axes)

    def _lies_between_rows(self, other: "Region", row: int) -> bool:
        """Returns whether the two take different columns, if memory is seen as rows of this many bytes."""
        own, others = (
            one.item + sum(stride * (length - 1) for stride, length in one.axes if stride % row)
            for one in (self, other)
        )
        return own <= (other.start - self.start) % row <= row - others

    def covers(self, other: "Region") -> bool:
        return self == other or (self.is_dense and self.start <= other.start and other.end <= self.end)

    def share_in(self, views: Collection["Region"]) -> float:
        """The fraction of this region that lies in any of `views`."""
        regions = (self, *views)
        start, end = min(one.start for one in regions), max(one.end for one in regions)
        steps = (step for one in regions for step in (one.item, one.start - start, *dict(one.axes)))
        unit = math.gcd(*steps) or 1
        seen = numpy.zeros((end - start) // unit, dtype=bool)

        def window(region: Region) -> Any:
            shape = (*(length for _, length in reversed(region.axes)), region.item // unit)
            strides = (*(stride // unit for stride, _ in reversed(region.axes)), 1)
            return as_strided(seen[(region.start - start) // unit :], shape, strides)

        for view in views:
            window(view)[...] = True
        own = window(self)
        return float(numpy.count_nonzero(own) / own.size) if own.size else 1.0
