"""Collects the waves of a thread trace into lanes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ktui.analysis.timeline.clock import make_clock
from ktui.analysis.timeline.totals import complete
from ktui.model.errors import InputError
from ktui.model.text import plural
from ktui.model.timeline import Array, Clock, Events, Lane, Site, Timeline, Wave
from ktui.vendors.amd.traces.sites import UNRESOLVED

ORIGIN = "AMD thread trace"
EVENT_LIMIT = 2**30
TIME_LIMIT = 2**60
_USUAL_REFERENCE_HERTZ = 100_000_000


class WaveSlot(NamedTuple):
    engine: int
    simd: int
    slot: int
    begin: int
    end: int


class Instructions(NamedTuple):
    time: Array
    category: Array
    stall: Array
    duration: Array
    row: Array


class Builder:
    """Takes waves in the order of their `WaveSlot`s."""

    def __init__(self, sites: Sequence[Site], capacity: int) -> None:
        """Room that is never filled costs no memory, so `capacity` may be generous."""
        self._sites = tuple(sites)
        self._is_instruction = np.array([not site.heading for site in sites] + [False])
        capacity = min(capacity, EVENT_LIMIT)
        self._events = Events(np.empty(capacity, np.int64), *(np.empty(capacity, np.int32) for _ in range(3)))
        self._filled = self._unresolved = 0
        self._lanes: list[Lane] = []
        self._waves: list[Wave] = []

    def add(self, slot: WaveSlot, instructions: Instructions | None, lost: bool = False) -> None:
        """Raises `ValueError`, having added nothing, for records that make no sense."""
        first = self._filled
        if instructions is not None and len(instructions.time):
            self._copy(instructions)
        name, group = f"SE{slot.engine} SIMD{slot.simd} w{slot.slot}", f"SE{slot.engine} SIMD{slot.simd}"
        start = self._events.start
        if not self._lanes or self._lanes[-1].name != name:
            self._lanes.append(Lane(name, group, first))
        elif self._lanes[-1].first < first < self._filled and start[first] < start[first - 1]:
            self._lanes.append(Lane(name, group, first, depth=self._lanes[-1].depth + 1))
        self._lanes[-1] = Lane(name, group, self._lanes[-1].first, self._filled, self._lanes[-1].depth)
        self._waves.append(Wave(len(self._lanes) - 1, slot.begin, slot.end, first, self._filled, lost))

    def _copy(self, instructions: Instructions) -> None:
        events, part = self._events, slice(self._filled, self._filled + len(instructions.time))
        if part.stop > len(events):
            raise InputError(f"The trace has more than the limit of {len(events):,} instructions.")
        start, duration, stall, site = (
            c[part] for c in (events.start, events.duration, events.stall, events.site)
        )
        start[:] = instructions.time
        if (start[1:] < start[:-1]).any():
            order = np.argsort(start, kind="stable")
            instructions = Instructions(*(column[order] for column in instructions))
            start[:] = instructions.time
        duration[:], stall[:], site[:] = instructions.duration, instructions.stall, instructions.row
        if (
            start[0] < -TIME_LIMIT
            or start[-1] > TIME_LIMIT
            or min(duration.min(), stall.min(), site.min()) < 0
        ):
            raise ValueError("a time is out of range")
        unknown = ~self._is_instruction.take(site, mode="clip")
        if unknown.any():
            category = instructions.category[unknown].astype(np.int64)
            site[unknown] = len(self._sites) + np.where(
                (category > 0) & (category < len(UNRESOLVED)), category, 0
            )
            self._unresolved += len(category)
        self._filled = part.stop

    def outline(self, timeline: Timeline) -> Timeline:
        waves = tuple(self._waves)
        begin, end = min(wave.begin for wave in waves), max(wave.end for wave in waves)
        return replace(timeline, begin=begin, end=max(begin, end), lanes=tuple(self._lanes), waves=waves)

    def finish(self, timeline: Timeline, waits_are_stalls: bool = False) -> Timeline:
        columns = (self._events.start, self._events.duration, self._events.stall, self._events.site)
        events = Events(*(column[: self._filled] for column in columns))
        sites, notes = self._sites, timeline.notes
        if self._unresolved:
            sites += UNRESOLVED
            notes += (
                f"No code was found for {plural(self._unresolved, 'instruction')}: only classes are known.",
            )
        if waits_are_stalls and sites:
            waits = np.array([site.kind == "wait" for site in sites])[events.site]
            events.stall[waits] = events.duration[waits]
        return complete(replace(self.outline(timeline), sites=sites, events=events, notes=notes))


def blank(name: str, major: int | None) -> Timeline:
    arch = f"gfx{major}-generic" if major and 6 <= major <= 99 else ""
    origin = f"{ORIGIN}, gfx{major}" if arch else ORIGIN
    return Timeline(name, origin, vendor="amd", arch=arch, is_program=True, measures_stall=True)


def shader_clock(readings: Mapping[int, Array], hertz: int | None, traced: set[int]) -> Clock | None:
    """From the traced engine with the most pairs of shader and reference ticks."""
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
        units = ", ".join(map(str, busy_units))
        advice = f"Waves ran on CU {units}. Capture again with one of them as the target CU."
    else:
        advice = "Capture again with another target CU or more shader engines, or launch more workgroups."
    return InputError(f"No wave ran on the traced CU in {name}.", advice)
