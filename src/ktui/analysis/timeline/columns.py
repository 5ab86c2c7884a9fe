"""Lanes side by side with time running down, so that each event has a row of its own."""

from collections.abc import Sequence

import numpy as np

from ktui.model.timeline import Array, Lane, Timeline


class Columns:
    """Events of different lanes share a row if they start together."""

    def __init__(self, timeline: Timeline, lanes: Sequence[Lane]) -> None:
        self.timeline, self.lanes = timeline, tuple(lanes)
        starts = [timeline.events.start[lane.first : lane.stop] for lane in lanes]
        moments = np.unique(np.concatenate(starts))
        # A lane may start several events in one cycle, and then that moment takes as many rows.
        turns = [np.arange(len(each)) - each.searchsorted(each) for each in starts]
        heights = np.ones(len(moments), np.int64)
        for each, turn in zip(starts, turns, strict=True):
            np.maximum.at(heights, moments.searchsorted(each[turn > 0]), turn[turn > 0] + 1)
        first_rows = np.cumsum(heights) - heights
        self.times: Array = np.repeat(moments, heights)
        self._rows = [
            first_rows[moments.searchsorted(each)] + turn for each, turn in zip(starts, turns, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.times)

    def row_at(self, time: float) -> int:
        return min(int(self.times.searchsorted(int(time))), len(self) - 1)

    def cell(self, row: int, column: int) -> tuple[int | None, bool]:
        """Returns the event that is under way there, and whether it starts in this row."""
        latest = int(self._rows[column].searchsorted(row, "right")) - 1
        if latest < 0:
            return None, False
        event, events = self.lanes[column].first + latest, self.timeline.events
        if self._rows[column][latest] == row:
            return event, True
        return (event if self.times[row] < events.start[event] + events.duration[event] else None), False

    def starting(self, row: int) -> int | None:
        """Returns the first of the events that start in a row."""
        cells = (self.cell(row, column) for column in range(len(self.lanes)))
        return next((event for event, starts in cells if starts), None)
