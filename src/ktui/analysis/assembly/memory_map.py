"""Which workgroup touches each part of a buffer, worked out only for the part in view."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ktui.analysis.assembly.footprint import row_pitch, starts
from ktui.model.assembly import Dimensions
from ktui.model.errors import InputError
from ktui.model.layout import Access, Addresses

Array = NDArray[Any]
Runner = Callable[[Array, int | None], Addresses]
"""The addresses in the given workgroups, rows of x, y and z: of all their threads, or of one."""

GRID_LIMIT = 2**24
THREAD_BUDGET = 2**19
"""Threads that are run for one view. A wider view is drawn from one thread of each workgroup."""
NOBODY = -1
_CHUNK = 2**16
_SAMPLE_BUDGET = 2**21


@dataclass(frozen=True)
class Window:
    """A rectangle of cells on a buffer that is cut into rows of `pitch` bytes."""

    pitch: int
    cell_bytes: int
    cell_rows: int
    top: int
    left: int
    height: int
    width: int


@dataclass(frozen=True, eq=False)
class Tile:
    window: Window
    owners: Array
    """For each cell, the number of a workgroup that touches it, or `NOBODY`."""
    overlaps: Array
    """For each cell, whether two workgroups touch the same byte in it."""
    workgroups: int
    exact: bool
    """False if each workgroup was drawn in the shape of the first, which hides overlaps of part of it."""


class MemoryMap:
    def __init__(self, access: Access, grid: Dimensions, run: Runner) -> None:
        assert access.addresses
        self.grid = grid
        self.count = math.prod(grid)
        if self.count > GRID_LIMIT:
            raise InputError(f"The map takes up to {GRID_LIMIT:,} workgroups.", "Set a smaller grid.")
        self._access = access
        self._run = run
        pieces = np.count_nonzero(access.addresses.active) * len(access.offsets)
        self._budget = max(1, THREAD_BUDGET // max(access.addresses.values.size, int(pieces)))
        self._everything: tuple[Array, Array] | None = None
        active = np.flatnonzero(access.addresses.active)
        anchor = access.addresses.values.flat[active[0]]
        self._shape = starts(access) - anchor
        if self.count <= self._budget:
            self._everything = self._touched(np.arange(self.count))
            self._anchors, self._numbers = self._everything
            low, high = 0, 0
        else:
            self._place(
                int(active[0]), int(active[-1]), int(access.addresses.values.flat[active[-1]] - anchor)
            )
            low, high = int(self._shape[0]), int(self._shape[-1])
        if not len(self._anchors):
            raise InputError("No workgroup of this grid makes this access.")
        self.start = int(self._anchors[0]) + low
        self.end = int(self._anchors[-1]) + high + access.width

    def position(self, number: int) -> Dimensions:
        width, height, _ = self.grid
        return number % width, number // width % height, number // (width * height)

    def natural_pitch(self) -> int:
        """That of the workgroup's own rows, or else one that makes the buffer roughly square."""
        size = self.end - self.start
        return row_pitch(self._access) or 1 << max(8, (size.bit_length() + 5) // 2)

    def draw(self, window: Window) -> Tile:
        if self._everything is not None:
            return self._paint(window, *self._everything, exact=True)
        chosen = self._near(window)
        if len(chosen) <= self._budget:
            return self._paint(window, *self._touched(self._numbers[chosen]), exact=True)
        samples = self._shape[:: -(-len(self._shape) * len(chosen) // _SAMPLE_BUDGET)]
        addresses = (self._anchors[chosen, None] + samples).ravel()
        order = np.argsort(addresses, kind="stable")
        return self._paint(
            window, addresses[order], np.repeat(self._numbers[chosen], len(samples))[order], exact=False
        )

    def _positions(self, numbers: Array) -> Array:
        width, height, _ = self.grid
        return np.column_stack((numbers % width, numbers // width % height, numbers // (width * height)))

    def _place(self, first: int, last: int, distance: int) -> None:
        """Finds one address of every workgroup: that of thread `first`, or where that is off, by `last`."""
        anchors, numbers = [], []
        for start in range(0, self.count, _CHUNK):
            waiting = np.arange(start, min(start + _CHUNK, self.count))
            for thread, shift in ((first, 0), (last, distance)):
                if len(waiting):
                    found = self._run(self._positions(waiting), thread)
                    on = found.active[:, 0]
                    anchors.append(found.values[on, 0] - shift)
                    numbers.append(waiting[on])
                    waiting = waiting[~on]
        order = np.argsort(everyone := np.concatenate(anchors), kind="stable")
        self._anchors, self._numbers = everyone[order], np.concatenate(numbers)[order]

    def _near(self, window: Window) -> Array:
        """The places in `_anchors` of the workgroups that may reach into the window."""
        pitch, shape, width = window.pitch, self._shape, self._access.width
        first, last = (row * window.cell_rows * pitch for row in (window.top, window.top + window.height))
        low, high = np.searchsorted(self._anchors, (first - shape[-1] - width, last - shape[0] + 1))
        columns = (shape + pitch // 2) % pitch - pitch // 2
        leftmost = window.left * window.cell_bytes - columns.max() - width
        reach = window.width * window.cell_bytes + columns.max() + width - columns.min()
        return np.asarray(low + np.flatnonzero((self._anchors[low:high] - leftmost) % pitch <= reach))

    def _touched(self, numbers: Array) -> tuple[Array, Array]:
        """Every address of these workgroups in order, and whose each is."""
        if not len(numbers):
            return numbers, numbers
        found = self._run(self._positions(numbers), None)
        offsets = self._access.offsets
        addresses = (found.values[found.active, None] + offsets).ravel()
        order = np.argsort(addresses, kind="stable")
        return addresses[order], np.repeat(numbers, found.active.sum(axis=1) * len(offsets))[order]

    def _paint(self, window: Window, addresses: Array, owners: Array, exact: bool) -> Tile:
        pitch, width = window.pitch, self._access.width
        first, last = (row * window.cell_rows * pitch for row in (window.top, window.top + window.height))
        low, high = np.searchsorted(addresses, (first - width, last + width))
        addresses, owners = addresses[low:high], owners[low:high]
        shared = np.flatnonzero((np.diff(addresses) < width) & (np.diff(owners) != 0))
        cells = np.full(window.height * window.width, NOBODY)
        overlaps = np.zeros(len(cells), bool)
        seen = np.zeros(self.count, bool)
        for step in range(0, width, window.cell_bytes):
            places, inside = _cells(window, addresses + step)
            cells[places[inside]] = owners[inside]
            seen[owners[inside]] = True
            both = shared[addresses[shared + 1] + step < addresses[shared] + width] + 1
            overlaps[places[both[inside[both]]]] = True
        shape = (window.height, window.width)
        return Tile(window, cells.reshape(shape), overlaps.reshape(shape), int(np.count_nonzero(seen)), exact)


def _cells(window: Window, addresses: Array) -> tuple[Array, Array]:
    """The cell of each address, and whether that is in the window."""
    rows, columns = np.divmod(addresses, window.pitch)
    rows, columns = rows // window.cell_rows - window.top, columns // window.cell_bytes - window.left
    inside = (rows >= 0) & (rows < window.height) & (columns >= 0) & (columns < window.width)
    return rows * window.width + columns, inside
