"""Sums over events: by site, by source line, and for ranges of time."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ktui.analysis.timeline import coverage
from ktui.analysis.timeline.clock import mean_hertz
from ktui.model.timeline import KINDS, Array, Timeline, Totals

Range = tuple[int, int]
Run = tuple[int, int, int]
"""The first and stop of a sequence of events, and the time that it began."""

BATCH_EVENTS = 8192
"""Short waves go together, because each call of numpy costs as much as thousands of events."""


@dataclass(frozen=True)
class RangeSummary:
    span: int
    events: int
    by_kind: dict[str, int]
    stall_by_cause: dict[str, int]
    """Largest first."""
    hertz: float | None
    matrix_queue: int = 0
    """The cycles that matrix instructions waited for their busy unit. They are in no cause of a stall."""

    @property
    def stall(self) -> int:
        return sum(self.stall_by_cause.values())


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int
    sites: tuple[int, ...]
    """The costliest first."""
    hits: int
    latency: int
    stall: int
    idle: int


def complete(timeline: Timeline) -> Timeline:
    """Adds what follows from its events."""
    return replace(
        timeline,
        totals=site_totals(timeline),
        coverage=coverage.measure(timeline.events, timeline.lanes, timeline.sites),
    )


def runs(timeline: Timeline) -> Iterator[Run]:
    """Its waves, or its lanes if it has none."""
    if timeline.waves:
        return ((wave.first, wave.stop, wave.begin) for wave in timeline.waves if wave.stop > wave.first)
    return ((lane.first, lane.stop, timeline.begin) for lane in timeline.lanes if lane.stop > lane.first)


def site_totals(timeline: Timeline, ranges: Sequence[Range] = ()) -> Totals:
    """With `ranges`, a hit counts where it starts, and a time as far as it lies inside."""
    events = timeline.events
    totals = Totals(*np.zeros((5, len(timeline.sites)), np.int64))
    ranges = merge(ranges)
    for batch in _batches(timeline):
        first, stop = batch[0][0], batch[-1][1]
        start, site = events.start[first:stop], events.site[first:stop].astype(np.intp)
        latency, stall = (column[first:stop].astype(np.int64) for column in (events.duration, events.stall))
        idle = _idle(start, latency, batch) if timeline.waves else np.zeros_like(start)
        if not ranges:
            _add(totals, site, 1, latency, stall, idle)
        for low, high in ranges:
            times = ((start, latency), (start, stall), (start - idle, idle))
            inside = (np.clip(at + length, low, high) - np.clip(at, low, high) for at, length in times)
            _add(totals, site, ((start >= low) & (start < high)).astype(np.int64), *inside)
    if timeline.nests:
        _add_inner(timeline, totals, ranges or [(timeline.begin, timeline.end)])
    return totals


def _batches(timeline: Timeline) -> Iterator[list[Run]]:
    return (list(batch) for _, batch in itertools.groupby(runs(timeline), lambda run: run[0] // BATCH_EVENTS))


def _idle(start: Array, latency: Array, batch: Sequence[Run]) -> Array:
    """Events overlap, so what counts is the furthest end so far in the wave."""
    reached, origin = np.empty_like(start), batch[0][0]
    reached[1:] = (start + latency)[:-1]
    for first, stop, begin in batch:
        wave = reached[first - origin : stop - origin]
        wave[0] = begin
        np.maximum.accumulate(wave, out=wave)
    return np.asarray(np.maximum(start - reached, 0))


def _add_inner(timeline: Timeline, totals: Totals, ranges: Sequence[Range]) -> None:
    events = timeline.events
    for above, lane in itertools.pairwise(timeline.lanes):
        if lane.depth and above.stop > above.first:
            start = events.start[lane.first : lane.stop]
            end = start + events.duration[lane.first : lane.stop]
            latest = events.start[above.first : above.stop].searchsorted(start, "right") - 1
            parent = above.first + np.maximum(latest, 0)
            held = (latest >= 0) & (end <= events.start[parent] + events.duration[parent])
            for low, high in ranges:
                inside = np.clip(end, low, high) - np.clip(start, low, high)
                np.add.at(totals.inner, events.site[parent[held]], inside[held])
    np.copyto(totals.inner, totals.latency, where=np.array([site.heading for site in timeline.sites], bool))


def _add(totals: Totals, site: Array, *amounts: Array | int) -> None:
    for total, amount in zip((totals.hits, totals.latency, totals.stall, totals.idle), amounts, strict=True):
        np.add.at(total, site, amount)


def merge(ranges: Sequence[Range]) -> list[Range]:
    merged: list[Range] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return merged


def summarise(timeline: Timeline, totals: Totals, ranges: Sequence[Range] = ()) -> RangeSummary:
    """`totals` are those of the same `ranges`. No ranges stand for the whole timeline."""
    ranges = merge(ranges) or [(timeline.begin, timeline.end)]
    counts = np.bincount(coverage.kind_numbers(timeline.sites), totals.hits, len(KINDS))
    causes: Counter[str] = Counter()
    queues = timeline.queues
    for index in np.flatnonzero(totals.stall * ~queues).tolist():
        site = timeline.sites[index]
        causes[site.cause or site.kind] += int(totals.stall[index])
    return RangeSummary(
        span=sum(high - low for low, high in ranges),
        events=int(counts.sum()),
        by_kind={kind: int(count) for kind, count in zip(KINDS, counts, strict=True) if count},
        stall_by_cause=dict(causes.most_common()),
        hertz=mean_hertz(timeline.clock, ranges),
        matrix_queue=int(totals.stall[queues].sum()),
    )


def ranked_sites(timeline: Timeline, totals: Totals | None = None) -> list[int]:
    """The sites that cost anything, the costliest first."""
    cost = replace(timeline, totals=totals or timeline.totals).cost
    order = np.argsort(-cost, kind="stable")
    return list(order[cost[order] > 0].tolist())


def source_lines(timeline: Timeline, totals: Totals) -> list[SourceLine]:
    """An inlined instruction counts for its outermost line."""
    cost = replace(timeline, totals=totals).cost
    by_line: dict[tuple[str, int], list[int]] = {}
    for index in np.argsort(-cost, kind="stable").tolist():
        site = timeline.sites[index]
        if site.source and not site.heading and (frames := site.frames):
            by_line.setdefault(frames[-1], []).append(index)
    columns = (totals.hits, totals.latency, totals.stall, totals.idle)
    return [
        SourceLine(file, line, tuple(sites), *(int(column[sites].sum()) for column in columns))
        for (file, line), sites in sorted(by_line.items())
    ]
