"""Looks up the error of any rectangle of an output that the host has reduced to a map."""

import math

import numpy as np

from ktui.model.diagnosis import PASSING_BINS, Comparison, ErrorMap
from ktui.ui.panes.correctness.map_axis import Axis, Cell


class Levels:
    def __init__(self, comparison: Comparison, folded: ErrorMap) -> None:
        self.comparison, self.folded = comparison, folded
        self._coarse = np.frombuffer(folded.levels, np.uint8).reshape(-(-folded.rows // folded.cell[0]), -1)
        self._top, self._left, *window = folded.window
        self._fine = np.frombuffer(folded.window_levels, np.uint8).reshape(window)
        self._values = [
            np.frombuffer(data).reshape(window) for data in (folded.window_actual, folded.window_expected)
        ]
        self._sizes = [comparison.shape[axis] for axis in folded.axes]

    def axes(self) -> tuple[Axis, Axis]:
        folded, tile = self.folded, self.comparison.tile
        if tile is None or len(tile) == 1:
            return Axis(folded.rows), Axis(folded.columns)
        down, across = folded.axes[-2:]
        return Axis(folded.rows, tile[down], self.comparison.shape[down]), Axis(folded.columns, tile[across])

    def row_of_levels(self, rows: Cell, columns: list[Cell]) -> list[int]:
        height, width = self.folded.cell
        worst = self._coarse[rows[0] // height : (rows[1] - 1) // height + 1].max(axis=0).tolist()
        levels = []
        for cell in columns:
            fine = self._in_window(rows, cell)
            levels.append(
                int(self._fine[fine].max())
                if fine
                else max(worst[cell[0] // width : (cell[1] - 1) // width + 1])
            )
        return levels

    def values(self, rows: Cell, columns: Cell) -> tuple[float, float] | None:
        """Actual and expected, of a single element near the worst."""
        fine = self._in_window(rows, columns)
        if fine is None or self._fine[fine].size > 1:
            return None
        return self._values[0][fine].item(), self._values[1][fine].item()

    def is_finer_than_kept(self, rows: Cell, columns: Cell) -> bool:
        smaller = rows[1] - rows[0] < self.folded.cell[0] or columns[1] - columns[0] < self.folded.cell[1]
        return smaller and self._in_window(rows, columns) is None

    def index(self, row: int, column: int) -> list[int]:
        position = min(row * self.folded.columns + column, math.prod(self._sizes) - 1)
        by_axis = dict(zip(self.folded.axes, np.unravel_index(position, self._sizes), strict=True))
        return [int(by_axis[axis]) for axis in sorted(by_axis)]

    def position(self, index: tuple[int, ...]) -> tuple[int, int]:
        return divmod(
            int(np.ravel_multi_index([index[axis] for axis in self.folded.axes], self._sizes)),
            self.folded.columns,
        )

    def next_wrong(self, rows: Cell, columns: Cell, step: int) -> tuple[int, int]:
        """In reading order, wrapping round."""
        height, width = self.folded.cell
        found_rows, found_columns = (
            np.nonzero(self._coarse >= PASSING_BINS)[i] * size for i, size in enumerate((height, width))
        )
        if not len(found_rows):
            return rows[0], columns[0]
        beside = (found_rows + height > rows[0]) & (found_rows < rows[1])
        if step > 0:
            tiers = (beside & (found_columns >= columns[1]), found_rows >= rows[1])
        else:
            tiers = (beside & (found_columns + width <= columns[0]), found_rows + height <= rows[0])
        choices = next((np.flatnonzero(tier) for tier in tiers if tier.any()), np.arange(len(found_rows)))
        choice = choices[0 if step > 0 else -1]
        return int(found_rows[choice]), int(found_columns[choice])

    def _in_window(self, rows: Cell, columns: Cell) -> tuple[slice, slice] | None:
        top, left = rows[0] - self._top, columns[0] - self._left
        bottom, right = rows[1] - self._top, columns[1] - self._left
        inside = top >= 0 and left >= 0 and bottom <= self._fine.shape[0] and right <= self._fine.shape[1]
        return (slice(top, bottom), slice(left, right)) if inside else None
