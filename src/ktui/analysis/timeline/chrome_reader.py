"""Turns the events of a Chrome-format trace into a timeline."""

import bisect
import heapq
import math
import operator
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ktui.analysis.timeline.chrome_file import TIME_LIMIT, ChromeFile, Event, nanoseconds
from ktui.analysis.timeline.dialects import Dialect, Named
from ktui.analysis.timeline.totals import complete
from ktui.model.errors import InputError
from ktui.model.task import Task
from ktui.model.text import plural
from ktui.model.timeline import Array, Curve, Events, Lane, Site, Timeline

DEPTH_LIMIT = 256
"""Rows for the overlapping events of one thread. What lies deeper shares the last."""
CURVE_LIMIT = 256

_DEVICES = ("GPU", "NPU")
_SPAN_PHASES = ("X", "i", "I", "R")
_BATCH = 8192
_START, _FINISH = 0, 2
"""Where they come among the phases of a flow."""

Thread = tuple[str, str]
_FlowPoint = tuple[int, int, Thread, bool]
"""Its time, its phase, its thread, and whether as a finish it binds to the next span."""


class _Spans(NamedTuple):
    """Those of one thread, in columns: an object for each would cost more than parsing it."""

    starts: list[int]
    durations: list[int]
    events: list[Event]

    def add(self, start: int, duration: int, event: Event) -> None:
        self.starts.append(start)
        self.durations.append(duration)
        self.events.append(event)


def read_chrome(name: str, file: ChromeFile, dialect: Dialect, task: Task) -> Timeline:
    collected = _Collector(dialect)
    for first in range(0, len(file.events), _BATCH):
        task.check()
        task.report("Reading events", first / len(file.events))
        collected.take(file.events[first : first + _BATCH])
    collected.close_open_spans()
    if not collected.spans:
        raise InputError(
            f"{name} holds no timed events.", "Record again, with some work inside the profiled part."
        )
    origin = min(min(spans.starts) for spans in collected.spans.values())
    if collected.end() - origin > 2**61:
        raise InputError(f"The times in {name} lie more than 70 years apart.")
    timeline = _arrange(
        Timeline(name, dialect.origin, unit=dialect.unit, nests=dialect.nests), collected, origin, task
    )
    losses = ["The file is cut off: the events after the cut are lost."] if file.cut_off else []
    if collected.unreadable:
        losses.append(
            f"Left out: {plural(collected.unreadable, 'event')} with no usable time or no beginning."
        )
    if collected.unfinished:
        losses.append(
            f"Drawn to the end of the trace: {plural(collected.unfinished, 'span')} that never ended."
        )
    if collected.backwards:
        losses.append(f"Drawn with no length: {plural(collected.backwards, 'span')} of negative duration.")
    curves = tuple(_curves(collected, origin))
    return complete(replace(timeline, curves=curves, notes=dialect.notes, losses=tuple(losses)))


class _Collector:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.spans: dict[Thread, _Spans] = defaultdict(lambda: _Spans([], [], []))
        self.labels: dict[tuple[str, ...], Any] = {}
        self.counters: dict[tuple[str, str, str], list[tuple[int, float]]] = defaultdict(list)
        self.flows: dict[tuple[str, str], list[_FlowPoint]] = defaultdict(list)
        self.unreadable = self.unfinished = self.backwards = 0
        self._marks: list[tuple[int, Thread, Event]] = []

    def take(self, events: list[Event]) -> None:
        pid = tid = object()
        thread, spans = ("", ""), None
        for event in events:
            if event.tid != tid or event.pid != pid:
                pid, tid, spans = event.pid, event.tid, None
                thread = str(pid), str(tid)
            time = nanoseconds(event.ts)
            if time is None or event.ph not in _SPAN_PHASES:
                self._take_other(event, thread, time)
                continue
            spans = spans or self.spans[thread]
            duration = nanoseconds(event.dur) or 0
            if duration < 0:
                duration, self.backwards = 0, self.backwards + 1
            spans.add(time, duration, event)

    def _take_other(self, event: Event, thread: Thread, time: int | None) -> None:
        phase = event.ph
        if phase == "M":
            owner = thread if str(event.name).startswith("thread") else thread[:1]
            self.labels[(str(event.name), *owner)] = next(iter(event.arguments().values()), None)
        elif time is None:
            self.unreadable += 1
        elif phase in ("s", "t", "f"):
            self.flows[str(event.cat), str(event.id)].append(
                (time, "stf".index(phase), thread, event.bp != "e")
            )
        elif phase in ("B", "E", "b", "e"):
            self._marks.append((time, thread, event))
        elif phase == "C":
            for series, value in event.arguments().items():
                if isinstance(value, int | float) and abs(value) < 1e30:
                    self.counters[thread[0], str(event.name), series].append((time, value))

    def end(self) -> int:
        ends = (max(map(operator.add, spans.starts, spans.durations)) for spans in self.spans.values())
        return int(max(ends, default=-TIME_LIMIT))

    def close_open_spans(self) -> None:
        """Pairs begins with ends, which a file may hold in any order."""
        pending: dict[tuple[object, ...], list[tuple[int, Thread, Event]]] = defaultdict(list)
        self._marks.sort(key=lambda mark: mark[0])
        for time, thread, event in self._marks:
            if event.ph in "be":
                stack = pending[thread[0], str(event.cat), str(event.id)]
            else:
                stack = pending[thread, self.dialect.pairing(event.arguments())]
            if event.ph in "Bb":
                stack.append((time, thread, event))
            elif stack:
                start, thread, opening = stack.pop()
                self.spans[thread].add(start, time - start, opening)
            else:
                self.unreadable += 1
        if unfinished := [mark for stack in pending.values() for mark in stack]:
            end = max(self._marks[-1][0], self.end())
            for start, thread, opening in unfinished:
                self.spans[thread].add(start, end - start, opening)
            self.unfinished = len(unfinished)

    def names(self, thread: Thread) -> tuple[str, str]:
        process = str(self.labels.get(("process_name", thread[0])) or thread[0])
        if label := self.labels.get(("process_labels", thread[0])):
            process = f"{label} {process}"
        return process.strip(), str(self.labels.get(("thread_name", *thread)) or thread[1]).strip()

    def order(self, thread: Thread) -> tuple[object, ...]:
        """Devices come first, or a deep Python stack would push them off the screen."""

        def rank(*key: str) -> float:
            index = self.labels.get(key)
            return index if isinstance(index, int | float) else math.inf

        process, name = map(_natural, thread)
        on_host = not self.names(thread)[0].startswith(_DEVICES)
        return (
            on_host,
            rank("process_sort_index", thread[0]),
            process,
            rank("thread_sort_index", *thread),
            name,
        )


def _natural(text: str) -> list[str]:
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


def _depths(starts: Array, ends: Array) -> Array:
    """For spans in the order of their starts, the first row that is free. So a call lies under its caller."""
    if (starts[1:] >= ends[:-1]).all():
        return np.zeros(len(starts), np.int64)
    depths: list[int] = []
    busy: list[tuple[int, int]] = []
    free = list(range(DEPTH_LIMIT))
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        if free:
            depths.append(heapq.heappop(free))
            heapq.heappush(busy, (end, depths[-1]))
        else:
            depths.append(DEPTH_LIMIT - 1)
    return np.array(depths, np.int64)


def _site_numbers(
    events: list[Event], dialect: Dialect, process: str, thread: str, sites: dict[Site, int]
) -> list[int]:
    """For the events of one thread. New sites are added to `sites`."""
    known: dict[tuple[str, ...], int] = {}
    numbers, arguments = [], dict[str, Any]()
    for event in events:
        key: tuple[str, ...] = (str(event.name), str(event.cat or ""))
        if dialect.site_arguments:
            arguments = event.arguments()
            key += tuple([str(arguments.get(name)) for name in dialect.site_arguments])
        if (number := known.get(key)) is None:
            site = dialect.site(Named(key[0], key[1], process, thread), arguments)
            number = known[key] = sites.setdefault(site, len(sites))
        numbers.append(number)
    return numbers


def _arrange(timeline: Timeline, collected: _Collector, origin: int, task: Task) -> Timeline:
    lanes: list[Lane] = []
    lanes_of: dict[Thread, list[Lane]] = defaultdict(list)
    columns: list[tuple[Array, Array]] = []
    details: list[Any] = []
    sites: dict[Site, int] = {}
    site_of: list[int] = []
    for thread in sorted(collected.spans, key=collected.order):
        task.check()
        spans, (process, name) = collected.spans[thread], collected.names(thread)
        starts, durations = np.array(spans.starts, np.int64) - origin, np.array(spans.durations, np.int64)
        order = np.lexsort((-durations, starts))
        depths = _depths(starts[order], (starts + durations)[order])
        order = order[np.argsort(depths, kind="stable")]
        first = len(site_of)
        for depth, count in enumerate(np.bincount(depths).tolist()):
            lanes_of[thread].append(Lane(name, process, first, first := first + count, depth))
        lanes += lanes_of[thread]
        columns.append((starts[order], durations[order]))
        placed = [spans.events[index] for index in order.tolist()]
        details += [event.args for event in placed]
        site_of += _site_numbers(placed, collected.dialect, process, name, sites)
    start, duration = (np.concatenate(column) for column in zip(*columns, strict=True))
    site_numbers = np.array(site_of, np.int32)
    events = Events(
        start=start,
        duration=duration,
        stall=duration * np.array([site.kind == "wait" for site in sites])[site_numbers],
        site=site_numbers,
        details=np.frombuffer(b"".join(details), np.uint8),
        detail_ends=np.fromiter(map(len, details), np.int64, len(details)).cumsum(),
    )
    end, links = int((start + duration).max()), _links(collected, lanes_of, events, origin)
    return replace(timeline, end=end, lanes=tuple(lanes), sites=tuple(sites), events=events, links=links)


def _links(collected: _Collector, lanes_of: dict[Thread, list[Lane]], events: Events, origin: int) -> Array:
    # One lookup at a time is far quicker in a memoryview than through numpy.
    starts, durations = events.start.data, events.duration.data

    def bound(time: int, phase: int, thread: Thread, binds_to_next: bool) -> int | None:
        """The innermost span around a flow's point, unless it is an end that binds to the next span."""
        time, lanes = time - origin, lanes_of.get(thread, [])
        if lanes and phase == _FINISH and binds_to_next:
            following = bisect.bisect_left(starts, time, lanes[0].first, lanes[0].stop)
            if following < lanes[0].stop:
                return following
        for lane in reversed(lanes):
            event = bisect.bisect_right(starts, time, lane.first, lane.stop) - 1
            if event >= lane.first and time < starts[event] + (durations[event] or 1):
                return event
        return None

    links = []
    for points in collected.flows.values():
        source = None
        for point in sorted(points) if len(points) > 1 else ():
            event = bound(*point)
            if point[1] != _START and source is not None and event not in (None, source):
                links.append((source, event))
            source = event
    return np.array(links, np.int64).reshape(-1, 2)


def _curves(collected: _Collector, origin: int) -> Iterator[Curve]:
    for (_, name, series), samples in list(collected.counters.items())[:CURVE_LIMIT]:
        times, values = zip(*sorted(samples), strict=True)
        yield Curve(name, series, np.array(times, np.int64) - origin, np.array(values, np.float64))
