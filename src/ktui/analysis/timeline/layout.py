"""A timeline arranged for drawing: a lane per wave or per pipe, filtered, with an overview."""

import bisect
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ktui.analysis.timeline import coverage
from ktui.model.task import Task
from ktui.model.timeline import Array, Events, Lane, Site, Timeline, Wave

OVERVIEW_BINS = 512
LANE_FILTER = "lane:"
_SCAN = 1 << 16
_LONG_STALL_PERCENTILE = 90


@dataclass(frozen=True, eq=False)
class Layout:
    base: Timeline
    drawn: Timeline
    """Event numbers here are those of `drawn`."""
    rows: tuple[int, ...]
    """The lanes to show."""
    kept: Array
    """By site, whether it passes the filter."""
    overview: Array
    """Time by state in each of `OVERVIEW_BINS`, over all the rows."""
    origins: Array | None = None

    def lane(self, row: int) -> Lane:
        return self.drawn.lanes[self.rows[row]]

    def base_event(self, event: int) -> int:
        return event if self.origins is None else int(self.origins[event])

    def drawn_event(self, base_event: int) -> int | None:
        if self.origins is None:
            return base_event
        matches = np.flatnonzero(self.origins == base_event)
        return int(matches[0]) if len(matches) else None

    def row_of(self, event: int) -> int | None:
        lane = lane_of(self.drawn, event)
        row = bisect.bisect_left(self.rows, lane)
        return row if self.rows[row : row + 1] == (lane,) else None

    @functools.cached_property
    def waves_by_lane(self) -> dict[int, list[Wave]]:
        waves: dict[int, list[Wave]] = {}
        for wave in self.drawn.waves:
            waves.setdefault(wave.lane, []).append(wave)
        return waves

    def event_in(self, row: int, low: float, high: float) -> int | None:
        """The event that takes most of a stretch."""
        lane, events = self.lane(row), self.drawn.events
        starts = events.start[lane.first : lane.stop]
        first, stop = lane.first + starts.searchsorted(np.ceil([low, high]).astype(np.int64))
        near = slice(max(lane.first, first - 1), stop)
        start = events.start[near]
        inside = np.minimum(start + self.drawn.coverage.shown[near], high) - np.maximum(start, low)
        inside[((inside <= 0) & (start < low)) | ~self.kept[events.site[near]]] = -1
        return int(near.start + inside.argmax()) if len(inside) and inside.max() >= 0 else None

    def seek(
        self, row: int, after: int, step: int, wanted: Callable[[slice], Array] | None = None
    ) -> int | None:
        """The nearest event of the lane past `after`, in the direction of `step`, that is kept and wanted."""
        lane = self.lane(row)
        low, high = (
            (max(after + 1, lane.first), lane.stop) if step > 0 else (lane.first, min(after, lane.stop))
        )
        for begin in range(low, high, _SCAN)[::step]:
            part = slice(begin, min(begin + _SCAN, high))
            passes = self.kept[self.drawn.events.site[part]]
            hits = np.flatnonzero(passes & wanted(part) if wanted else passes)
            if len(hits):
                return begin + int(hits[0 if step > 0 else -1])
        return None

    def seek_site(self, row: int, after: int, step: int, sites: Array) -> int | None:
        """Goes on through the other lanes, and round to the start."""
        site = self.drawn.events.site
        restart = -1 if step > 0 else len(site)
        for distance in range(len(self.rows) + 1):
            lane = (row + distance * step) % len(self.rows)
            found = self.seek(lane, restart if distance else after, step, lambda part: sites[site[part]])
            if found is not None:
                return found
        return None

    def long_stall(self, row: int) -> int | None:
        """The shortest stall that counts as long in this lane."""
        lane = self.lane(row)
        stalls = self.drawn.events.stall[lane.first : lane.stop]
        stalls = stalls[(stalls > 0) & self.kept[self.drawn.events.site[lane.first : lane.stop]]]
        return int(np.percentile(stalls, _LONG_STALL_PERCENTILE, method="lower")) if len(stalls) else None


def lane_of(timeline: Timeline, event: int) -> int:
    return bisect.bisect_right(timeline.lanes, event, key=lambda lane: lane.stop)


def wave_of(timeline: Timeline, event: int) -> Wave | None:
    index = bisect.bisect_right(timeline.waves, event, key=lambda wave: wave.stop)
    return timeline.waves[index] if index < len(timeline.waves) else None


def matching_sites(sites: tuple[Site, ...], text: str) -> Array:
    """By text, class, source or address. Capitals make it match case."""
    fold = str.lower if text == text.lower() else str

    def matches(site: Site) -> bool:
        address = "" if site.address is None else hex(site.address)
        return (
            text in (site.kind, address)
            or text in fold(site.text)
            or (":" in text and site.source.endswith(text))
        )

    return np.array([matches(site) for site in sites], bool)


def lay_out(timeline: Timeline, task: Task, by_pipe: bool = False, only: str = "") -> Layout:
    """`only` keeps the events that match it, or after `lane:` the lanes. A leading `!` drops them instead."""
    drawn, origins = _pipes(timeline, task) if by_pipe else (timeline, None)
    rows, kept = tuple(range(len(drawn.lanes))), np.ones(len(drawn.sites), bool)
    drop, text = only.startswith("!"), only.removeprefix("!")
    if text.startswith(LANE_FILTER):
        needle = text.removeprefix(LANE_FILTER).strip().lower()
        names = [f"{lane.group} {lane.name}".lower() for lane in drawn.lanes]
        rows = tuple(row for row in rows if (needle in names[row]) != drop)
    elif text:
        kept = matching_sites(drawn.sites, text) != drop
    if by_pipe or not kept.all():
        drawn = replace(drawn, coverage=coverage.measure(drawn.events, drawn.lanes, drawn.sites, kept))
    edges = np.linspace(drawn.begin, max(drawn.end, drawn.begin + 1), OVERVIEW_BINS + 1)
    overview = np.zeros((OVERVIEW_BINS, coverage.HIDDEN))
    for row in rows:
        task.check()
        overview += coverage.time_by_state(drawn, drawn.lanes[row], edges)
    return Layout(timeline, drawn, rows, kept, overview, origins)


def _pipes(timeline: Timeline, task: Task) -> tuple[Timeline, Array]:
    """Only execution occupies a pipe, and overlapping work occupies it once."""
    events = timeline.events
    names = sorted({site.pipe for site in timeline.sites} - {""})
    numbers = {name: number for number, name in enumerate(names)}
    pipe_of = np.array([numbers.get(site.pipe, -1) for site in timeline.sites], np.int32)
    groups: dict[str, list[Lane]] = {}
    for lane in timeline.lanes:
        groups.setdefault(lane.group, []).append(lane)
    origins, start, duration = (
        np.empty(len(events), kind) for kind in (np.int32, np.int64, events.duration.dtype)
    )
    lanes: list[Lane] = []
    filled = 0
    for group, members in groups.items():
        everything = np.concatenate([np.arange(lane.first, lane.stop, dtype=np.int32) for lane in members])
        pipes = pipe_of[events.site[everything]]
        for pipe in np.flatnonzero(np.bincount(pipes + 1)[1:]).tolist():
            task.check()
            chosen = everything[pipes == pipe]
            issue = events.start[chosen] + events.stall[chosen]
            order = np.argsort(issue, kind="stable")
            chosen, part = chosen[order], slice(filled, filled + len(chosen))
            origins[part], start[part] = chosen, issue[order]
            duration[part] = (
                np.maximum.accumulate(events.start[chosen] + events.duration[chosen]) - start[part]
            )
            lanes.append(Lane(names[pipe], group, part.start, part.stop))
            filled = part.stop
    no_stall = np.broadcast_to(np.int32(0), filled)
    busy = Events(start[:filled], np.maximum(duration[:filled], 0), no_stall, events.site[origins[:filled]])
    return replace(timeline, lanes=tuple(lanes), waves=(), events=busy), origins[:filled]
