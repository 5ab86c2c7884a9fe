"""Finds accesses beyond the LDS that a workgroup has."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ktui.model.assembly import Problem
from ktui.model.text import plural
from ktui.vendors.amd.assembly.checks.gaps import UNCHECKED
from ktui.vendors.amd.assembly.checks.lds_touches import Touch, TouchRun
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.occupancy import lds_capacity
from ktui.vendors.amd.processors import find_processor
from ktui.vendors.features.occupancy import round_up

_ALIGNMENT = 16
"""The most that usually lies between the fixed part and a dynamic one."""


class Room(NamedTuple):
    size: int
    source: str
    """Completes "This reaches byte N, but ..."."""
    may_grow: bool = False
    """A launch could add to it, although nothing says so."""


def room_of(code: Code, dynamic_bytes: int | None) -> Room | None:
    """With dynamic LDS of an unknown size, it is all that the target has."""
    fixed, processor = code.launch.lds_bytes or 0, find_processor(code.arch.name)
    if dynamic_bytes is not None:
        return Room(
            fixed + dynamic_bytes, f"the descriptor and the launch allocate {fixed + dynamic_bytes:,}"
        )
    if fixed and not code.launch.has_dynamic_lds:
        return Room(fixed, f"the descriptor allocates {fixed:,}", may_grow=True)
    if processor is None:
        return None
    return Room(lds_capacity(processor), f"{code.arch.name} has {lds_capacity(processor):,}")


def reach_of(touch: Touch, waves: int | None = None) -> int:
    """One past the last byte of the first `waves`, or of all."""
    assert touch.pattern
    size = touch.pattern.size if waves is None else max(map(int.bit_length, touch.pattern.by_wave[:waves]))
    return touch.start + size if size else 0


def find_lds_overruns(code: Code, run: TouchRun, room: Room, threads: int | None) -> Iterator[Problem]:
    """The access that reaches furthest. If that is in doubt, the problem's id is `UNCHECKED`.

    With no count of `threads`, only the first wave is sure to exist.
    """
    waves = None if threads else 1
    beyond = [touch for touch in run.touches if touch.pattern and reach_of(touch, waves) > room.size]
    if not beyond:
        return
    certain = [touch for touch in beyond if not (touch.mask_doubt or _may_be_past_the_last_trip(run, touch))]
    furthest = max(certain or beyond, key=lambda touch: (reach_of(touch, waves), -touch.index))
    verb = "reaches" if certain else "may reach"
    title = (
        f"With {plural(threads or code.launch.wave_size, 'thread')} this {verb} "
        f"LDS byte {reach_of(furthest, waves) - 1:,}, but {room.source}"
    )
    if not certain:
        kind, action = UNCHECKED, "That depends on values that are not known. Give the launch's arguments."
    elif room.may_grow and _looks_dynamic(run, beyond, room.size, waves):
        kind = UNCHECKED
        action = "If that is dynamic LDS, give its size with --dynamic-shared or in a ktui: comment."
    else:
        kind = "lds-overrun"
        action = "Allocate more, unless the launch adds LDS or those lanes are meant to be dropped."
    yield code.problem_at(furthest.index, Problem(kind, "warning", title, action, 0))


def _may_be_past_the_last_trip(run: TouchRun, touch: Touch) -> bool:
    trail = run.trails[touch.index]
    return trail.is_lost and touch.doubts != trail.placed[0].doubts


def _looks_dynamic(run: TouchRun, beyond: list[Touch], fixed: int, waves: int | None) -> bool:
    """A dynamic array starts where the fixed part ends, and no access runs from one into the other."""
    lowest = math.inf
    for index in {touch.index for touch in beyond}:
        placed = run.trails[index].placed
        offsets = placed[0].shape.offsets
        for offset in offsets:
            start = min(touch.start for touch in placed) + offset - min(offsets)
            if max(reach_of(touch, waves) for touch in placed) + offset - max(offsets) > fixed:
                lowest = min(lowest, start)
    return fixed <= lowest <= round_up(fixed, _ALIGNMENT)
