"""Which stretch of time the cells show."""

from dataclasses import dataclass, replace

import numpy as np

from ktui.model.timeline import Array

FINEST = 1 / 16
"""Cycles or nanoseconds to a cell."""


@dataclass(frozen=True)
class Viewport:
    left: float = 0.0
    scale: float = 1.0
    width: int = 1

    @property
    def right(self) -> float:
        return self.time(self.width)

    @property
    def edges(self) -> Array:
        return self.left + self.scale * np.arange(self.width + 1)

    def time(self, cell: float) -> float:
        return self.left + cell * self.scale

    def cell(self, time: float) -> int:
        return int((time - self.left) // self.scale)

    def cells(self, start: float, end: float) -> range:
        """Those on screen that a stretch touches; one at least, if it is in view."""
        first = self.cell(start)
        return range(max(0, first), min(self.width, max(first + 1, -int((self.left - end) // self.scale))))

    def fitted(self, start: float, end: float) -> "Viewport":
        return replace(self, left=start, scale=max(FINEST, (end - start) / self.width))

    def zoomed(self, closer: bool, around: float, coarsest: float) -> "Viewport":
        """By powers of two, so that close up a cell is a whole number of cycles."""
        level = np.log2(self.scale)
        scale = 2.0 ** (np.ceil(level - 0.3) - 1 if closer else np.floor(level + 0.3) + 1)
        scale = float(max(FINEST, min(scale, coarsest)))
        cell = max(self.width // 5, min(self.cell(around), self.width * 4 // 5))
        return replace(self, left=(around // scale - cell) * scale, scale=scale)

    def showing(self, time: float) -> "Viewport":
        """Just past an edge it scrolls; a longer jump lands a third of the way in."""
        cell = self.cell(time)
        if 0 <= cell < self.width:
            return self
        wanted = 0 if cell == -1 else self.width - 1 if cell == self.width else self.width // 3
        return self.panned(cell - wanted)

    def panned(self, cells: int) -> "Viewport":
        return replace(self, left=self.time(cells))

    def inside(self, begin: float, end: float) -> "Viewport":
        return replace(self, left=max(begin, min(self.left, end - self.scale * self.width)))
