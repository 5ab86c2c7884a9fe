"""The keys and the mouse on the lanes."""

import math
from collections.abc import Callable
from typing import ClassVar, get_args

import numpy as np
from textual import events
from textual.actions import SkipAction
from textual.message import Message

from ktui.analysis.timeline import clock
from ktui.analysis.timeline.layout import Layout, matching_sites
from ktui.analysis.timeline.totals import Range
from ktui.model.errors import KtuiError
from ktui.model.timeline import Array
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.dialogs.questions import prompt
from ktui.ui.panes.timeline.cells import LabelMode
from ktui.ui.panes.timeline.lane_view import SMOOTHING, LaneView
from ktui.ui.shell.base_app import app_of
from ktui.workbench.timeline import wording

_WHEEL_CELLS = 8


class Lanes(LaneView):
    scope: ClassVar[str] = "lanes"

    class Selected(Message):
        """The ranges changed."""

    class Chosen(Message):
        """Enter or a double click."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._pressed: float | None = None
        self._came_from: int | None = None

    def mark(self, sites: Array | None) -> None:
        self.marked = sites
        self.redraw()

    def go_to_sites(self, sites: Array, step: int = 1, by_user: bool = True, stay: bool = False) -> bool:
        """With `stay`, the event under the crosshair will do."""
        if not self.shown.rows or not sites.any():
            return False
        found = self.shown.seek_site(self.row, self._position(step) - stay * step, step, sites)
        return found is not None and self.point_at(found, by_user)

    def go_to_event(self, base_event: int) -> None:
        event = self.shown.drawn_event(base_event)
        if event is None or not self.point_at(event):
            self.point(self.row, int(self.timeline.events.start[base_event]))

    def set_ranges(self, ranges: list[Range]) -> None:
        self.ranges, self.range_start = ranges, None
        self.repaint()
        self.post_message(self.Selected())

    def _position(self, step: int) -> int:
        """The event to search on from."""
        if self.event is not None:
            return self.event
        lane = self.shown.lane(self.row)
        starts = self.shown.drawn.events.start[lane.first : lane.stop]
        return lane.first + int(starts.searchsorted(math.ceil(self.time))) - (step > 0)

    def _step(self, step: int, what: str, wanted: Callable[[slice], Array] | None = None) -> None:
        found = self.shown.seek(self.row, self._position(step), step, wanted) if self.shown.rows else None
        if found is None:
            raise KtuiError(f"No {'later' if step > 0 else 'earlier'} {what} in this lane.")
        self.point_at(found)

    def _step_stall(self, step: int) -> None:
        least = self.shown.long_stall(self.row) if self.shown.rows else None
        if least is None:
            raise KtuiError("Nothing stalls in this lane.")
        self._step(step, "long stall", lambda part: self.shown.drawn.events.stall[part] >= least)

    def _step_same(self, step: int) -> None:
        site = self.shown.drawn.events.site
        same = site[self._need_event(drawn=True)]
        self._step(step, "execution of it", lambda part: site[part] == same)

    def _need_event(self, drawn: bool = False) -> int:
        if self.event is None:
            raise KtuiError("There is no event under the crosshair.")
        return self.event if drawn else self.shown.base_event(self.event)

    def _zoom(self, closer: bool, around: float) -> None:
        self.look(self.view.zoomed(closer, around, self.view.fitted(*self.limits).scale))

    def _zoom_at_crosshair(self, closer: bool) -> None:
        if self.event is not None:
            # Zoomed out, the crosshair's time may miss the event that it stands for.
            start = int(self.shown.drawn.events.start[self.event])
            self.time = max(
                start, min(self.time, start + int(self.shown.drawn.coverage.shown[self.event]) - 1)
            )
        self._zoom(closer, self.time)
        self.point(self.row, self.time, event=self.event)

    def _move(self, cells: int) -> None:
        self.point(self.row, self.view.time(self.view.cell(self.time) + cells + 0.5))

    def _pan(self, cells: int) -> None:
        cell, before = self.view.cell(self.time), self.view
        self.look(self.view.panned(cells))
        self.point(self.row, self.view.time(cell + 0.5 + cells * (self.view == before)))

    def action_left(self) -> None:
        self._move(-1)

    def action_right(self) -> None:
        self._move(1)

    def action_up(self) -> None:
        self.point(self.row - 1, self.time)

    def action_down(self) -> None:
        self.point(self.row + 1, self.time)

    def action_page_down(self) -> None:
        self._pan(self.view.width // 2)

    def action_page_up(self) -> None:
        self._pan(-(self.view.width // 2))

    def action_first(self) -> None:
        self.point(self.row, self.timeline.begin)

    def action_last(self) -> None:
        self.point(self.row, self.timeline.end)

    def _group_starts(self) -> list[int]:
        groups = [self.shown.lane(row).group for row in range(len(self.shown.rows))]
        return [row for row in range(1, len(groups)) if groups[row] != groups[row - 1]]

    def action_next_group(self) -> None:
        self.point(
            min((row for row in self._group_starts() if row > self.row), default=len(self.shown.rows)),
            self.time,
        )

    def action_previous_group(self) -> None:
        self.point(max((row for row in self._group_starts() if row < self.row), default=0), self.time)

    def action_zoom_in(self) -> None:
        self._zoom_at_crosshair(closer=True)

    def action_zoom_out(self) -> None:
        self._zoom_at_crosshair(closer=False)

    def action_fit(self) -> None:
        near = (
            r for r in reversed(self.ranges) if r[0] - self.view.scale <= self.time <= r[1] + self.view.scale
        )
        fitted = self.view.fitted(*next(near, self.limits)).inside(*self.limits)
        self.look(self.view.fitted(*self.limits) if fitted == self.view else fitted)
        self.point(self.row, max(self.view.left, min(self.time, self.view.right - self.view.scale / 2)))

    def action_next_event(self) -> None:
        self._step(1, "event")

    def action_previous_event(self) -> None:
        self._step(-1, "event")

    def action_next_stall(self) -> None:
        self._step_stall(1)

    def action_previous_stall(self) -> None:
        self._step_stall(-1)

    def action_next_same(self) -> None:
        self._step_same(1)

    def action_previous_same(self) -> None:
        self._step_same(-1)

    def action_follow_link(self) -> None:
        event = self._need_event()
        linked = self.links.of(event)
        if not linked:
            raise KtuiError("This event is linked to no other.")
        self.go_to_event(self._came_from if self._came_from in linked else linked[-1])
        self._came_from = event

    def action_go_to(self) -> None:
        def go(text: str) -> None:
            try:
                self.point(self.row, wording.parse_moment(self.timeline, text))
            except KtuiError as error:
                app_of(self).say(str(error), "warning")

        prompt(self.app, "Go to", go, placeholder="from the start: 1200, 15us, 2.5ms")

    def action_search(self) -> None:
        def search(text: str) -> None:
            self.mark(matching_sites(self.timeline.sites, text) if text else None)
            if self.marked is not None and not self.go_to_sites(self.marked, stay=True):
                app_of(self).say("No match.", "warning")

        prompt(self.app, "Search", search)

    def _step_match(self, step: int) -> None:
        if self.marked is None or not self.go_to_sites(self.marked, step):
            raise KtuiError("No match." if self.marked is not None else "Search first.")

    def action_next(self) -> None:
        self._step_match(1)

    def action_previous(self) -> None:
        self._step_match(-1)

    def action_select(self) -> None:
        if self.range_start is None:
            self.range_start = self.time
            self.repaint()
        else:
            self._end_range(self.range_start)

    def _end_range(self, start: float) -> None:
        """Both end cells belong to it."""
        first, last = sorted((self.view.cell(start), self.view.cell(self.time)))
        low, high = (
            max(self.timeline.begin, math.floor(self.view.time(first))),
            math.ceil(self.view.time(last + 1)),
        )
        self.set_ranges([*self.ranges, (low, max(low + 1, min(high, self.timeline.end)))])

    def action_back(self) -> None:
        if self.range_start is not None or self.ranges:
            self.set_ranges(self.ranges if self.range_start is not None else [])
        elif self.marked is not None:
            self.mark(None)
        else:
            raise SkipAction

    def action_choose(self) -> None:
        self._need_event()
        self.post_message(self.Chosen())

    def action_copy(self) -> None:
        event = self._need_event()
        fields = wording.event_fields(self.timeline, event, self.links.of(event))
        app_of(self).copy("\n".join(f"{name}\t{value}" for name, value in fields))

    def action_label(self) -> None:
        modes = get_args(LabelMode)
        self.labels = modes[(modes.index(self.labels) + 1) % len(modes)]
        self.redraw()
        app_of(self).say(f"Blocks that are wide enough show their {self.labels}.")

    def action_units(self) -> None:
        if self.timeline.clock is None:
            only = "time" if self.timeline.unit == "ns" else "cycles"
            raise KtuiError(f"This trace has no measured clock, so it can only be shown in {only}.")
        self.in_time = not self.in_time
        self.repaint()

    def action_curve(self) -> None:
        if not self.timeline.curves:
            raise KtuiError("This trace has no counters and no occupancy.")
        choices = [
            Choice(f"{one.name} {one.unit}", one, f"{one.values.min():,.6g} to {one.values.max():,.6g}")
            for one in self.timeline.curves
        ]
        pick(self.app, "Curve", choices, self.show_curve)

    def action_smoothing(self) -> None:
        if clock.samples_inside(self.timeline) < clock.CURVE_SAMPLES:
            raise KtuiError(f"There is no clock curve to smooth: {wording.clock_note(self.timeline)}.")
        self.smooth(SMOOTHING[(SMOOTHING.index(self.smoothing) + 1) % len(SMOOTHING)])
        self.repaint()
        app_of(self).say(
            f"The clock is a mean over {self.smoothing} readings."
            if self.smoothing > 1
            else "The clock is not smoothed."
        )

    def on_mouse_down(self, event: events.MouseDown) -> None:
        row, time = self.locate(event.x, event.y)
        if event.y == 0:
            self.point(self.row, self.view.fitted(*self.limits).time(self.view.cell(time) + 0.5))
        else:
            self.point(self.row if row is None else row, time + self.view.scale / 2)
            self._pressed = self.time
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        time = self.locate(event.x, event.y)[1] + self.view.scale / 2
        if self._pressed is not None and self.view.cell(time) != self.view.cell(self.time):
            self.range_start = self._pressed
            self.point(self.row, float(np.clip(time, self.view.left, self.view.right)))

    def on_mouse_up(self) -> None:
        self.release_mouse()
        if self._pressed is not None and self.range_start == self._pressed:
            self._end_range(self._pressed)
        self._pressed = None

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and self.event is not None:
            self.post_message(self.Chosen())

    def _wheel(self, event: events.MouseEvent, step: int) -> None:
        if event.ctrl:
            self._zoom(step < 0, self.locate(event.x, event.y)[1])
        elif event.shift:
            self._pan(step * _WHEEL_CELLS)
        else:
            self.scroll_lanes(step * 3)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, -1)
