"""Turns the events of a Chrome-format trace into a timeline."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ktui.analysis.timeline.chrome_file import ChromeFile, Event, nanoseconds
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

Thread = tuple[str, str]


class _Span(NamedTuple):
    start: int
    duration: int
    event: Event


def read_chrome(name: str, file: ChromeFile, dialect: Dialect, task: Task) -> Timeline:
    collected = _Collector(dialect)
    for index, event in enumerate(file.events):
        collected.take(event)
        if index % 8192 == 0:
            task.check()
            task.report("Reading events", index / len(file.events))
    collected.close_open_spans()
    if not collected.spans:
        raise InputError(
            f"{name} holds no timed events.", "Record again, with some work inside the profiled part."
        )
    origin = min(span.start for spans in collected.spans.values() for span in spans)
    timeline = _arrange(
        Timeline(name, dialect.origin, unit=dialect.unit, nests=dialect.nests), collected, origin, task
    )
    losses = ["The file is cut off: the events after the cut are lost."] * file.cut_off
    if collected.unreadable:
        losses.append(
            f"Left out: {plural(collected.unreadable, 'event')} with no usable time or no beginning."
        )
    if collected.unfinished:
        losses.append(
            f"Drawn to the end of the trace: {plural(collected.unfinished, 'span')} that never ended."
        )
    curves = tuple(_curves(collected, origin))
    return complete(replace(timeline, curves=curves, notes=dialect.notes, losses=tuple(losses)))


class _Collector:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.spans: dict[Thread, list[_Span]] = defaultdict(list)
        self.labels: dict[tuple[str, ...], Any] = {}
        self.counters: dict[tuple[str, str, str], list[tuple[int, float]]] = defaultdict(list)
        self.flows: dict[tuple[str, str], list[tuple[int, Thread, Event]]] = defaultdict(list)
        self.unreadable = self.unfinished = 0
        self._marks: list[tuple[int, Thread, Event]] = []

    def take(self, event: Event) -> None:
        thread, phase = (str(event.pid), str(event.tid)), event.ph
        if phase == "M":
            owner = thread if str(event.name).startswith("thread") else thread[:1]
            self.labels[(str(event.name), *owner)] = next(iter(event.arguments().values()), None)
        elif (time := nanoseconds(event.ts)) is None:
            self.unreadable += 1
        elif phase in ("X", "i", "I", "R"):
            self.spans[thread].append(_Span(time, max(0, nanoseconds(event.dur) or 0), event))
        elif phase in ("B", "E", "b", "e"):
            self._marks.append((time, thread, event))
        elif phase in ("s", "t", "f"):
            self.flows[str(event.cat), str(event.id)].append((time, thread, event))
        elif phase == "C":
            for series, value in event.arguments().items():
                if isinstance(value, int | float) and abs(value) < 1e30:
                    self.counters[thread[0], str(event.name), series].append((time, value))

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
                self.spans[thread].append(_Span(start, time - start, opening))
            else:
                self.unreadable += 1
        if unfinished := [mark for stack in pending.values() for mark in stack]:
            ends = (span.start + span.duration for spans in self.spans.values() for span in spans)
            end = max(self._marks[-1][0], max(ends, default=self._marks[-1][0]))
            for start, thread, opening in unfinished:
                self.spans[thread].append(_Span(start, end - start, opening))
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


def _stack(spans: list[_Span]) -> list[list[_Span]]:
    """Each span goes to the first row that is free, so a call lies under its caller."""
    rows: list[list[_Span]] = []
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.duration)):
        while busy and busy[0][0] <= span.start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        if not free and len(rows) == DEPTH_LIMIT:
            rows[-1].append(span)
            continue
        if not free:
            free.append(len(rows))
            rows.append([])
        row = heapq.heappop(free)
        rows[row].append(span)
        heapq.heappush(busy, (span.start + span.duration, row))
    return rows


def _arrange(timeline: Timeline, collected: _Collector, origin: int, task: Task) -> Timeline:
    dialect = collected.dialect
    lanes: list[Lane] = []
    lanes_of: dict[Thread, list[Lane]] = defaultdict(list)
    placed: list[_Span] = []
    sites: dict[Site, int] = {}
    site_of: list[int] = []
    for thread in sorted(collected.spans, key=collected.order):
        task.check()
        process, name = collected.names(thread)
        known: dict[tuple[str, ...], int] = {}
        for depth, row in enumerate(_stack(collected.spans[thread])):
            lanes.append(Lane(name, process, len(placed), len(placed) + len(row), depth))
            lanes_of[thread].append(lanes[-1])
            placed += row
            for *_, event in row:
                arguments = event.arguments() if dialect.site_arguments else {}
                key = (
                    str(event.name),
                    str(event.cat or ""),
                    *(str(arguments.get(a)) for a in dialect.site_arguments),
                )
                if key not in known:
                    site = dialect.site(Named(key[0], key[1], process, name), arguments)
                    known[key] = sites.setdefault(site, len(sites))
                site_of.append(known[key])
    end = max(span.start + span.duration for span in placed) - origin
    if end > 2**61:
        raise InputError(f"The times in {timeline.name} lie more than 70 years apart.")
    duration, site_numbers = (
        np.array([span.duration for span in placed], np.int64),
        np.array(site_of, np.int32),
    )
    events = Events(
        start=np.array([span.start - origin for span in placed], np.int64),
        duration=duration,
        stall=duration * np.array([site.kind == "wait" for site in sites])[site_numbers],
        site=site_numbers,
        details=np.frombuffer(b"".join(span.event.args for span in placed), np.uint8),
        detail_ends=np.cumsum([len(span.event.args) for span in placed]),
    )
    links = _links(collected, lanes_of, events, origin)
    return replace(timeline, end=end, lanes=tuple(lanes), sites=tuple(sites), events=events, links=links)


def _links(collected: _Collector, lanes_of: dict[Thread, list[Lane]], events: Events, origin: int) -> Array:
    def bound(time: int, thread: Thread, point: Event) -> int | None:
        """The innermost span around a flow's point. By default an end binds to the next span."""
        time = max(-1, min(time - origin, 2**62))
        lanes = lanes_of.get(thread, [])
        if lanes and point.ph == "f" and point.bp != "e":
            following = lanes[0].first + int(events.start[lanes[0].first : lanes[0].stop].searchsorted(time))
            if following < lanes[0].stop:
                return following
        for lane in reversed(lanes):
            event = lane.first + int(events.start[lane.first : lane.stop].searchsorted(time, "right")) - 1
            if event >= lane.first and time < events.start[event] + max(1, events.duration[event]):
                return event
        return None

    links = []
    for points in collected.flows.values():
        source = None
        for point in sorted(points, key=lambda point: (point[0], "stf".index(point[2].ph))) * (
            len(points) > 1
        ):
            event = bound(*point)
            if point[2].ph != "s" and source is not None and event not in (None, source):
                links.append((source, event))
            source = event
    return np.array(links, np.int64).reshape(-1, 2)


def _curves(collected: _Collector, origin: int) -> Iterator[Curve]:
    for (_, name, series), samples in list(collected.counters.items())[:CURVE_LIMIT]:
        times, values = zip(*sorted(samples), strict=True)
        yield Curve(name, series, np.array(times, np.int64) - origin, np.array(values, np.float64))
