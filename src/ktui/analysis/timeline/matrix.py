"""How busy each SIMD's matrix unit is in a thread trace, and what the waves do while it is idle."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ktui.analysis.timeline.loops import Loop
from ktui.analysis.timeline.stretches import Stretches
from ktui.analysis.timeline.totals import Range
from ktui.model.task import Task
from ktui.model.timeline import Array, Lane, Site, Timeline, Wave

_STUDIED_LOOPS = 32


@dataclass(frozen=True)
class Use:
    busy: int
    span: int
    """The cycles in which a wave was there to feed the unit."""
    waits: Mapping[str, float]
    """What the waves did while it was idle, in shares from 0 to 1, the largest first."""

    @property
    def share(self) -> float:
        return self.busy / self.span if self.span else 0.0


@dataclass(frozen=True)
class MatrixUse:
    whole: Use
    by_unit: Mapping[str, Use]
    by_loop: Mapping[tuple[int, int], Use]
    """By the first and last site of each loop, over all the units and the whole trace."""


def matrix_use(
    timeline: Timeline, cycles: Array, loops: Sequence[Loop], ranges: Sequence[Range], task: Task
) -> MatrixUse:
    """`cycles` says how long each site holds the unit: 0 for not at all, and -1 for as recorded."""
    units: dict[str, list[Lane]] = defaultdict(list)
    for lane in timeline.lanes:
        units[lane.group].append(lane)
    loops = loops[:_STUDIED_LOOPS]
    by_unit, looped = {}, np.zeros((len(loops), 2), np.int64)
    idle_in_ranges, idle_anywhere = np.zeros((2, 2, len(timeline.sites)))
    for name, lanes in units.items():
        task.check()
        working = _working(timeline, lanes, cycles)
        waves = [wave for wave in timeline.waves if timeline.lanes[wave.lane].group == name]
        lives = [(wave.begin, wave.end) for wave in waves]
        live = Stretches(*np.array(lives, np.int64).reshape(-1, 2).T).within(ranges)
        idle = _idle_time(timeline, lanes, waves, working, ranges)
        idle_in_ranges += idle
        idle_anywhere += _idle_time(timeline, lanes, waves, working, ()) if ranges else idle
        by_unit[name] = Use(working.shared_with(live), live.length, _shares(timeline, idle))
        for counts, loop in zip(looped, loops, strict=True):
            event = loop.iterations["event"]
            own = loop.iterations[
                np.any([(event >= each.first) & (event < each.stop) for each in lanes], axis=0)
            ]
            inside = Stretches(own["start"], own["start"] + own["duration"])
            counts += working.shared_with(inside), inside.length
    whole = (sum(use.busy for use in by_unit.values()), sum(use.span for use in by_unit.values()))
    by_loop = {
        (loop.head, loop.tail): Use(
            busy, span, _shares(timeline, idle_anywhere, range(loop.head, loop.tail + 1))
        )
        for loop, (busy, span) in zip(loops, looped.tolist(), strict=True)
    }
    return MatrixUse(Use(*whole, _shares(timeline, idle_in_ranges)), by_unit, by_loop)


def _working(timeline: Timeline, lanes: Sequence[Lane], cycles: Array) -> Stretches:
    """The unit takes one instruction at a time, from its issue or from the end of the one before."""
    events = timeline.events
    chosen = np.concatenate(
        [lane.first + np.flatnonzero(cycles[events.site[lane.first : lane.stop]]) for lane in lanes]
    )
    issue, length = events.start[chosen] + events.stall[chosen], cycles[events.site[chosen]]
    length = np.where(length < 0, np.maximum(events.duration[chosen] - events.stall[chosen], 0), length)
    order = np.argsort(issue, kind="stable")
    issue, length = issue[order], length[order]
    done = np.cumsum(length)
    ends = np.maximum.accumulate(issue - (done - length)) + done
    return Stretches(ends - length, ends)


def _idle_time(
    timeline: Timeline,
    lanes: Sequence[Lane],
    waves: Sequence[Wave],
    working: Stretches,
    ranges: Sequence[Range],
) -> Array:
    """Returns the cycles that waves spent while the unit was idle: at each site, and in the gap before it."""
    events, idle = timeline.events, np.zeros((2, len(timeline.sites)))
    births = np.array([(wave.first, wave.begin) for wave in waves if wave.stop > wave.first], np.int64)
    firsts, begins = births.reshape(-1, 2).T
    for lane in lanes:
        part, own = slice(lane.first, lane.stop), (firsts >= lane.first) & (firsts < lane.stop)
        start = events.start[part]
        end = start + timeline.coverage.shown[part]
        free_from = np.roll(end, 1)
        free_from[firsts[own] - lane.first] = begins[own]
        for low, high in ranges or [(timeline.begin, timeline.end)]:
            edges = (np.clip(times, low, high) for times in (np.minimum(free_from, start), start, end))
            to_gap, to_start, to_end = (times - working.before(times) for times in edges)
            for counts, cycles in zip(idle, (to_end - to_start, to_start - to_gap), strict=True):
                counts += np.bincount(events.site[part], cycles, len(counts))
    return idle


def _shares(timeline: Timeline, idle: Array, rows: range | None = None) -> dict[str, float]:
    totals: Counter[str] = Counter()
    for row in np.flatnonzero(idle.any(axis=0)).tolist():
        if rows is None or row in rows:
            totals[_activity(timeline.sites[row])] += int(idle[0, row])
            totals["issue gaps"] += int(idle[1, row])
    return {cause: time / totals.total() for cause, time in totals.most_common() if time}


def _activity(site: Site) -> str:
    if site.kind == "wait":
        return site.cause
    if site.kind == "tensor":
        return "matrix issue"
    return f"{site.pipe} work" if site.pipe else site.cause or "other work"
