"""Finds hazards through LDS, and accesses beyond the LDS that a kernel allocates."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ktui.model.assembly import Dimensions, LaunchOptions, Problem
from ktui.model.task import Task
from ktui.model.text import plural
from ktui.vendors.amd.assembly.accesses import shapes_in
from ktui.vendors.amd.assembly.checks.hazards import distance_remark
from ktui.vendors.amd.assembly.checks.lds_events import LdsRun, Race, Touch
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.emulator.arguments import KernelMemory
from ktui.vendors.amd.assembly.emulator.entry import arrange_waves, entry_state
from ktui.vendors.amd.assembly.emulator.slicing import slice_for_accesses
from ktui.vendors.amd.assembly.launch import WORKGROUP_LIMIT
from ktui.vendors.amd.isa.waits import wait_text

_VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}


class LdsFindings(NamedTuple):
    hazards: list[Problem]
    overruns: list[Problem]
    gaps: list[Problem]


def check_lds(code: Code, options: LaunchOptions, task: Task) -> LdsFindings:
    shapes = {
        index: (shape,) for index, both in shapes_in(code).items() for shape in both if shape.space == "lds"
    }
    launch = code.launch
    if not (any(shape.kind != "load" for (shape,) in shapes.values()) or (shapes and launch.lds_bytes)):
        return LdsFindings([], [], [])
    size, is_stated = _workgroup(code, options)
    arguments = {**launch.values, **options.arguments}
    memory = KernelMemory(launch, size, options.grid or launch.grid, arguments)
    memory.knows_shape = options.workgroup_size is not None or not code.needs_shape
    waves = arrange_waves(launch.wave_size, size, 1, None)
    run = LdsRun(code, slice_for_accesses(code, shapes), shapes, memory, task)
    run.start(entry_state(code, memory, waves, np.array([options.workgroup])))
    wording = _Wording(code, memory, is_stated)
    races = list(run.races.values())
    gaps = []
    if run.stopped:
        gaps.append(_gap(code, 0, f"The order of its LDS accesses, past {run.step_limit:,} steps.", ""))
    if run.forgot:
        gaps.append(_gap(code, 0, "The order of thousands of LDS accesses with no barrier between them.", ""))
    if run.split_barrier is not None:
        races = [race for race in races if race.kind == "under way"]
        title = "The order of LDS accesses between waves, which reach different barriers."
        gaps.append(_gap(code, run.split_barrier, title, "Review those barriers yourself."))
    hazards: dict[tuple[int, str], Problem] = {}
    for race in sorted(
        races, key=lambda race: (race.example is None, (race.crossing and race.crossing.age) or 0)
    ):
        if race.example or (race.kind == "under way at a barrier" and not race.first.shape.copies):
            place = race.crossing.barrier if race.crossing else race.second.index
            hazards.setdefault((place, race.kind), wording.hazard(race, place))
        elif not gaps:
            gaps.append(wording.gap(race))
    return LdsFindings(
        _first_of_each_stretch(list(hazards.values())), list(wording.overrun(run.touches)), gaps
    )


def _workgroup(code: Code, options: LaunchOptions) -> tuple[Dimensions, bool]:
    """The size to run, and whether anything states it. Two waves are the fewest that can race."""
    launch = code.launch
    size = options.workgroup_size or launch.workgroup_size
    is_stated = options.workgroup_size is not None or launch.states_size
    if is_stated and math.prod(size) <= WORKGROUP_LIMIT:
        return size, True
    if launch.is_fragment:
        return (launch.wave_size, 1, 1), False
    return (2 * launch.wave_size, 1, 1), False


def _first_of_each_stretch(hazards: list[Problem]) -> list[Problem]:
    """A barrier or a wait before an access also orders what follows it after all that came before."""
    kept, placed, awaited = [], None, set()
    for hazard in sorted(hazards, key=lambda hazard: hazard.line):
        if hazard.id == "missing-barrier":
            producer = hazard.producer_line or 0
            if placed is not None and not placed <= producer <= hazard.line:
                continue
            placed = hazard.line
        elif hazard.producer_line in awaited:
            continue
        else:
            awaited.add(hazard.producer_line)
        kept.append(hazard)
    return kept


def _gap(code: Code, index: int, title: str, action: str) -> Problem:
    return Problem("unchecked", "warning", title, action, code.line(index), kernel=code.name)


class _Wording:
    def __init__(self, code: Code, memory: KernelMemory, is_stated: bool) -> None:
        self._code = code
        self._memory = memory
        self._is_stated = is_stated

    def _at(self, index: int, problem: Problem) -> Problem:
        code = self._code
        text, written_at = code.statements[index].instruction.text, code.written_at(index)
        return replace(
            problem, line=code.line(index), instruction=text, kernel=code.name, written_at=written_at
        )

    def _named(self, touch: Touch) -> str:
        return f"{self._code.decoded.instructions[touch.index].name} on {self._code.place(touch.index)}"

    def hazard(self, race: Race, place: int) -> Problem:
        code, (kind, first, second, crossing, example) = self._code, race
        wait = wait_text(crossing.pipe.counter, crossing.age, code.arch) if crossing else "s_barrier"
        verb = _VERBS[second.shape.kind]
        if example is None:
            title = f"{self._named(first)} is still under way at this barrier, and LDS is read after it"
        elif kind == "under way":
            title = f"This {verb} LDS byte {example[2]} before {self._named(first)} has written it"
        elif crossing:
            title = (
                f"{self._named(first)} is still under way at this barrier: wave {example[1]} {verb} "
                f"wave {example[0]}'s byte {example[2]} on {code.place(second.index)}"
            )
        else:
            title = (
                f"Wave {example[1]} {verb} LDS byte {example[2]}, which wave {example[0]} "
                f"{_VERBS[first.shape.kind]} with {self._named(first)}, with no barrier between"
            )
        action = f"Put {wait} before it." if crossing else "Put a barrier between them."
        if crossing:
            action = f"{action} {distance_remark(code, first.index, second.index)}".strip()
        if kind != "under way" and not self._is_stated:
            action += " Nothing states the workgroup's size, so two waves are assumed."
        is_certain = (
            example and not (first.in_doubt or second.in_doubt) and first.shape.kind != second.shape.kind
        )
        problem = Problem(
            id="missing-lds-wait" if crossing else "missing-barrier",
            severity="critical" if is_certain and (self._is_stated or kind == "under way") else "warning",
            title=title,
            action=action,
            line=0,
            producer_line=code.line(first.index),
            producer=code.statements[first.index].instruction.text,
            wait=wait,
        )
        return self._at(place, problem)

    def gap(self, race: Race) -> Problem:
        unknown = race.second if race.first.pattern else race.first
        why = unknown.why
        names = ", ".join(dict.fromkeys(map(self._memory.name_at, sorted(why.needs)))) if why else ""
        cause = why.reason if why and why.reason else f"needs a value for {names}"
        title = (
            f"Whether this shares bytes with {self._named(race.first)}, which nothing orders before it. "
            f"The address on {self._code.place(unknown.index)} {cause}."
        )
        action = "Give the launch's sizes and arguments, or review the two yourself."
        return _gap(self._code, race.second.index, title, action)

    def overrun(self, touches: list[Touch]) -> Iterator[Problem]:
        """The access that reaches furthest. With no fixed LDS, all of it comes from the launch."""
        launch = self._code.launch
        if not launch.lds_bytes or launch.has_dynamic_lds:
            return
        ends = [
            (touch.start + max(bits.bit_length() for bits in waves), -touch.index)
            for touch in touches
            if touch.pattern and not touch.in_doubt
            for waves in [touch.pattern.by_wave if self._is_stated else touch.pattern.by_wave[:1]]
            if any(waves)
        ]
        end, index = max(ends, default=(0, 0))
        if end > launch.lds_bytes:
            threads = math.prod(self._memory.workgroup_size) if self._is_stated else launch.wave_size
            title = (
                f"With {plural(threads, 'thread')} this reaches LDS byte {end - 1:,}, but the descriptor "
                f"allocates {launch.lds_bytes:,}"
            )
            action = "Allocate more, unless the launch adds LDS or those lanes are meant to be dropped."
            yield self._at(-index, Problem("lds-overrun", "warning", title, action, 0))
