"""Lays printed values out as grids."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ktui.analysis.correctness.prints import INDEX_LIMIT, THREAD_BASE
from ktui.model.prints import PrintGroup

GRID_LIMIT = 4096


@dataclass(frozen=True)
class Grid:
    """One printing of a buffer, or one value from each thread."""

    title: str
    width: int
    indexes: NDArray[np.int64]
    """Sorted. Elements that were not printed are absent."""
    values: NDArray[np.float64]

    @property
    def rows(self) -> int:
        return int(self.indexes[-1]) // self.width + 1

    def row(self, row: int) -> list[float | None]:
        first = row * self.width
        start, end = np.searchsorted(self.indexes, (first, first + self.width))
        cells: list[float | None] = [None] * min(self.width, int(self.indexes[-1]) + 1 - first)
        for index, value in zip(self.indexes[start:end], self.values[start:end], strict=True):
            cells[index - first] = float(value)
        return cells


def grids(group: PrintGroup, shape: Sequence[int] = (), width: int = 8) -> list[Grid]:
    """A grid for each time that the group was printed. `shape` is the buffer's, if known."""
    values = np.asarray(group.values, np.float64)
    indexes, threads = np.asarray(group.indexes, np.int64), np.asarray(group.threads, np.int64)
    if not group.buffer:
        flat = threads.max() < THREAD_BASE
        indexes = threads if flat else np.unique(threads, return_inverse=True)[1]
        threads = np.zeros_like(threads)
    width = group.width or (shape[-1] if len(shape) > 1 and 0 < shape[-1] <= 1024 else width)

    cells = threads * INDEX_LIMIT + indexes
    order = np.argsort(cells, kind="stable")
    turns = np.empty_like(cells)
    turns[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    order = np.lexsort((indexes, threads, turns))
    starts = np.flatnonzero(np.diff(turns[order]) | np.diff(threads[order])) + 1
    several_turns, several_threads = turns.max() > 0, threads.min() != threads.max()

    found = []
    for members in np.split(order, starts[:GRID_LIMIT])[:GRID_LIMIT]:
        turn, thread = int(turns[members[0]]), int(threads[members[0]])
        parts = ([f"printing {turn + 1}"] if several_turns else []) + (
            [_thread(thread)] if several_threads else []
        )
        found.append(Grid(", ".join(parts), width, indexes[members], values[members]))
    return found


def _thread(number: int) -> str:
    rest, x = divmod(number, THREAD_BASE)
    z, y = divmod(rest, THREAD_BASE)
    return f"thread ({x}, {y}, {z})" if rest else f"thread {x}"
