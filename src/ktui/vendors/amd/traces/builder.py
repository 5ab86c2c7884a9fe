"""Collects the waves of a thread trace into lanes."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ktui.analysis.timeline.clock import make_clock, occupancy_curve
from ktui.analysis.timeline.totals import BATCH_EVENTS, complete
from ktui.model.errors import InputError
from ktui.model.text import plural
from ktui.model.timeline import Array, Clock, Curve, Events, Lane, Site, Timeline, Wave
from ktui.vendors.amd.traces.sites import UNRESOLVED, kernel_name, with_waits_told_apart

ORIGIN = "AMD thread trace"
EVENT_LIMIT = 2**30
TIME_LIMIT = 2**60
COLUMNS = 5
_TIME, _CATEGORY, _STALL, _DURATION, _ROW = range(COLUMNS)
_USUAL_REFERENCE_HERTZ = 100_000_000


class WaveSlot(NamedTuple):
    engine: int
    simd: int
    slot: int
    begin: int
    end: int


class _Placed(NamedTuple):
    slot: WaveSlot
    first: int = 0
    stop: int = 0
    lost: bool = False


class Builder:
    """Takes waves in the order of their `WaveSlot`s."""

    def __init__(self, sites: Sequence[Site], capacity: int) -> None:
        """Room that is never filled costs no memory, so `capacity` may be generous."""
        self._sites = tuple(sites)
        self._is_unknown = np.array([site.heading for site in sites] + [True])
        self._past_headings = max((row + 1 for row, site in enumerate(sites) if site.heading), default=0)
        capacity = min(capacity, EVENT_LIMIT)
        # In one block, which is sooner large enough for huge pages.
        block = np.empty((5, capacity), np.int32)
        self._events = Events(block[:2].reshape(-1).view(np.int64), *block[2:])
        self._filled = self._unresolved = self._batch_events = 0
        self._batch: list[tuple[WaveSlot, Array | None]] = []
        self._placed: list[_Placed] = []

    def add(self, slot: WaveSlot, records: Array | None) -> None:
        """`records` has a row for each instruction. Without it, or if it makes no sense, the wave is lost."""
        self._batch.append((slot, records))
        self._batch_events += 0 if records is None else len(records)
        if self._batch_events >= BATCH_EVENTS:
            self._flush()

    def _flush(self) -> None:
        self._store(self._batch)
        self._batch, self._batch_events = [], 0

    def _store(self, waves: Sequence[tuple[WaveSlot, Array | None]]) -> None:
        first = self._filled
        if self._copy([records for _, records in waves if records is not None and len(records)]):
            for slot, records in waves:
                stop = first if records is None else first + len(records)
                self._placed.append(_Placed(slot, first, stop, records is None))
                first = stop
        elif len(waves) == 1:
            self._placed.append(_Placed(waves[0][0], first, first, lost=True))
        else:
            for wave in waves:
                self._store([wave])

    def _copy(self, tables: Sequence[Array]) -> bool:
        """False, having added nothing, if a record makes no sense."""
        if not tables:
            return True
        records = tables[0] if len(tables) == 1 else np.concatenate(tables)
        events, part = self._events, slice(self._filled, self._filled + len(records))
        if part.stop > len(events):
            raise InputError(f"The trace has more than the limit of {len(events):,} instructions.")
        start, duration, stall, site = (
            column[part] for column in (events.start, events.duration, events.stall, events.site)
        )
        start[:] = records[:, _TIME]
        goes_back = start[1:] < start[:-1]
        lengths = list(map(len, tables))
        goes_back[np.cumsum(lengths)[:-1] - 1] = False
        if goes_back.any():
            records = records[np.lexsort((start, np.repeat(np.arange(len(tables)), lengths)))]
            start[:] = records[:, _TIME]
        duration[:], stall[:], site[:] = records[:, _DURATION], records[:, _STALL], records[:, _ROW]
        if (
            max(-int(start.min()), start.max()) > TIME_LIMIT
            or min(duration.min(), stall.min(), site.min()) < 0
        ):
            return False
        if site.min() < self._past_headings or site.max() >= len(self._sites):
            unknown = self._is_unknown.take(site, mode="clip")
            category = records[unknown, _CATEGORY]
            known = (category > 0) & (category < len(UNRESOLVED))
            site[unknown] = len(self._sites) + np.where(known, category, 0)
            self._unresolved += len(category)
        self._filled = part.stop
        return True

    def finish(self, timeline: Timeline, waits_are_stalls: bool = False) -> Timeline:
        self._flush()
        columns = (self._events.start, self._events.duration, self._events.stall, self._events.site)
        events = Events(*(column[: self._filled] for column in columns))
        sites, notes = self._sites, timeline.notes
        if self._unresolved:
            sites += UNRESOLVED
            notes += (
                f"No code was found for {plural(self._unresolved, 'instruction')}: only classes are known.",
            )
        if waits_are_stalls and sites:
            waits = np.array([site.kind == "wait" for site in sites]).take(events.site)
            np.copyto(events.stall, events.duration, where=waits)
        sites = with_waits_told_apart(
            sites, events, np.array([wave.first for wave in self._placed], np.int64)
        )
        kernel = (
            kernel_name(sites, int(events.site[0]))
            if len(events) and events.site[0] < len(self._sites)
            else ""
        )
        facts = {**timeline.facts, "kernel": kernel} if kernel else timeline.facts
        timeline = replace(timeline, sites=sites, events=events, notes=notes, facts=facts)
        return complete(_with_lanes(timeline, self._placed))


def lane_name(engine: int, simd: int, slot: int) -> str:
    return f"SE{engine} SIMD{simd} w{slot}"


def outline(timeline: Timeline, slots: Sequence[WaveSlot]) -> Timeline:
    """Its lanes and waves, with no events yet."""
    return _with_lanes(timeline, [_Placed(slot) for slot in slots])


def _with_lanes(timeline: Timeline, placed: Sequence[_Placed]) -> Timeline:
    """A wave that begins before the last event of its slot gets a row of its own."""
    start, lanes, waves = timeline.events.start, list[Lane](), []
    for place, members in itertools.groupby(placed, lambda wave: wave.slot[:3]):
        name, low, stop, depth = lane_name(*place), None, 0, 0
        group = name.rpartition(" ")[0]
        for slot, first, stop, lost in members:
            if low is None:
                low = first
            elif low < first < stop and start[first] < start[first - 1]:
                lanes.append(Lane(name, group, low, first, depth))
                low, depth = first, depth + 1
            waves.append(Wave(len(lanes), slot.begin, slot.end, first, stop, lost))
        lanes.append(Lane(name, group, low or 0, stop, depth))
    begin, end = min(wave.begin for wave in waves), max(wave.end for wave in waves)
    return replace(timeline, begin=begin, end=max(begin, end), lanes=tuple(lanes), waves=tuple(waves))


def occupancy(times: Array, starts: Array) -> tuple[Curve, ...]:
    """It counts the waves of every CU of the traced engines, where the lanes show one CU of each."""
    return (occupancy_curve(times, np.where(starts, 1, -1), "on all CUs"),) if len(times) else ()


def blank(name: str, major: int | None) -> Timeline:
    arch = f"gfx{major}-generic" if major and 6 <= major <= 99 else ""
    origin = f"{ORIGIN}, gfx{major}" if arch else ORIGIN
    return Timeline(name, origin, vendor="amd", arch=arch, is_program=True, measures_stall=True)


def shader_clock(readings: Mapping[int, Array], hertz: int | None, traced: set[int]) -> Clock | None:
    """From the traced engine with the most pairs of shader and reference ticks."""
    readings = {
        engine: pairs[((pairs[:, :2] > -TIME_LIMIT) & (pairs[:, :2] < TIME_LIMIT)).all(axis=1)]
        for engine, pairs in readings.items()
    }
    engine = max(
        readings,
        key=lambda engine: (len(readings[engine]) > 1, engine in traced, len(readings[engine])),
        default=None,
    )
    if engine is None or len(readings[engine]) < 2:
        return None
    shader, reference = readings[engine][:, 0], readings[engine][:, 1]
    hertz = hertz if hertz and hertz >= 1 else None
    assumed = "" if hertz else "a reference clock of 100 MHz"
    return make_clock(shader, (reference - reference.min()) / (hertz or _USUAL_REFERENCE_HERTZ), assumed)


def no_waves(name: str, busy_units: Sequence[int]) -> InputError:
    if busy_units:
        # From gfx10, bit 7 of a record's CU is its shader array.
        units = ", ".join(map(str, sorted({unit & 0x7F for unit in busy_units})))
        advice = f"Waves ran on CU {units}. Capture again with one of them as the target CU."
    else:
        advice = "Capture again with another target CU or more shader engines, or launch more workgroups."
    return InputError(f"No wave ran on the traced CU in {name}.", advice)
