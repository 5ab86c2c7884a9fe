"""Checks a kernel's use of LDS, in every workgroup of its launch."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ktui.model.assembly import Dimensions, LaunchOptions, Problem
from ktui.model.task import Task
from ktui.vendors.amd.assembly.checks.gaps import UNCHECKED
from ktui.vendors.amd.assembly.checks.hazards import distance_remark
from ktui.vendors.amd.assembly.checks.lds_bounds import find_lds_overruns, reach_of, room_of
from ktui.vendors.amd.assembly.checks.lds_events import LdsRun, Race
from ktui.vendors.amd.assembly.checks.lds_touches import Touch
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.emulator.arguments import KernelMemory
from ktui.vendors.amd.assembly.emulator.entry import BY_WORKGROUP, arrange_waves, entry_state
from ktui.vendors.amd.assembly.emulator.slicing import slice_for_accesses
from ktui.vendors.amd.assembly.emulator.values import Unknown
from ktui.vendors.amd.assembly.launch import WORKGROUP_LIMIT
from ktui.vendors.amd.isa.waits import wait_text

_VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}
_SMALL_GRID = 16
"""Workgroups. In a grid of no more, those that differ are each run."""
_LARGER_SIZES = (256, 512, WORKGROUP_LIMIT)
_GIVE_THE_LAUNCH = "Give the launch's sizes and arguments, or review it yourself."


@dataclass
class LdsFindings:
    hazards: list[Problem] = field(default_factory=list)
    overruns: list[Problem] = field(default_factory=list)
    """One that is in doubt has the id of a gap."""
    gaps: list[Problem] = field(default_factory=list)
    unbounded: set[int] = field(default_factory=set)
    """The lines whose addresses come from arguments or data, so that no bound can be checked."""


def check_lds(code: Code, options: LaunchOptions, task: Task) -> LdsFindings:
    """The workgroup's id is left unknown, so that one run takes the branches of every workgroup."""
    check = _Check(code, options, task)
    size, is_stated = _workgroup(code, options)
    run = check.run(size, None)
    found = check.judge(run, is_stated)
    causes = (why for touch in run.touches for why in (touch.why, touch.mask_doubt) if why)
    if any(why.reason.endswith(BY_WORKGROUP) for why in causes):
        workgroups, are_all = check.workgroups()
        others = [check.judge(check.run(size, workgroup), is_stated) for workgroup in workgroups]
        found = _joined(others if are_all else [found, *others])
    if not (is_stated or code.launch.is_fragment or found.hazards or found.gaps):
        found.gaps += itertools.islice(check.races_in_larger_workgroups(), 1)
    return found


def _joined(parts: list[LdsFindings]) -> LdsFindings:
    overruns = sorted((p for part in parts for p in part.overruns), key=lambda p: p.id != "lds-overrun")
    return LdsFindings(
        [hazard for part in parts for hazard in part.hazards],
        overruns[:1],
        next((part.gaps for part in parts if part.gaps), []),
        {line for part in parts for line in part.unbounded},
    )


class _Check:
    def __init__(self, code: Code, options: LaunchOptions, task: Task) -> None:
        self._code = code
        self._options = options
        self._task = task
        self._slice = slice_for_accesses(code, code.lds_shapes)
        self._room = room_of(code, code.launch.added_lds(options.dynamic_bytes))
        self._grid = options.grid or code.launch.grid
        self._knows_grid = options.grid is not None or code.launch.states_grid

    def run(self, size: Dimensions, workgroup: Dimensions | None) -> LdsRun:
        code, options = self._code, self._options
        memory = KernelMemory(code.launch, size, self._grid, {**code.launch.values, **options.arguments})
        memory.knows_shape = options.workgroup_size is not None or not code.needs_shape
        memory.knows_grid = self._knows_grid
        waves = arrange_waves(code.launch.wave_size, size, 1, None)
        run = LdsRun(code, self._slice, code.lds_shapes, memory, self._task)
        run.start(entry_state(code, memory, waves, workgroup and np.array([workgroup])))
        return run

    def workgroups(self) -> tuple[list[Dimensions], bool]:
        """Those to run with their real ids, and whether the grid has no others."""
        x, y, z = self._grid if self._knows_grid else (2, 2, 2)
        if self._knows_grid and x * y * z <= _SMALL_GRID:
            return list(itertools.product(range(x), range(y), range(z))), True
        return [(0, 0, 0), (x - 1, y - 1, z - 1)], False

    def races_in_larger_workgroups(self) -> Iterator[Problem]:
        """A size at which the kernel leaves its LDS cannot be the one that is meant."""
        for threads in _LARGER_SIZES:
            run = self.run((threads, 1, 1), None)
            if self._room and any(t.pattern and reach_of(t) > self._room.size for t in run.touches):
                return
            for hazard in self.judge(run, is_stated=True).hazards:
                title = f"Whether a workgroup has {threads} threads or more. Then: {hazard.title}."
                yield replace(hazard, id=UNCHECKED, severity="warning", title=title, action=_GIVE_THE_LAUNCH)

    def judge(self, run: LdsRun, is_stated: bool) -> LdsFindings:
        code, wording = self._code, _Wording(self._code, run.memory, is_stated)
        races, gaps = list(run.races.values()), []
        if run.stopped:
            gaps.append(_gap(code, 0, f"Its LDS accesses, past {run.step_limit:,} steps.", ""))
        if run.forgot:
            gaps.append(_gap(code, 0, "The order of thousands of LDS accesses with no barrier between.", ""))
        if run.split_barrier is not None:
            races = [race for race in races if race.kind == "under way"]
            title = "The order of LDS accesses between waves, which reach different barriers."
            gaps.append(_gap(code, run.split_barrier, title, "Review those barriers yourself."))
        hazards: dict[tuple[int, str], Problem] = {}
        for race in sorted(races, key=lambda r: (r.example is None, (r.crossing and r.crossing.age) or 0)):
            first = race.first.shape
            if race.example or (
                race.kind == "under way at a barrier" and first.kind != "load" and not first.copies
            ):
                place = race.crossing.barrier if race.crossing else race.second.index
                hazards.setdefault((place, race.kind), wording.hazard(race, place))
            elif not gaps:
                gaps.append(wording.unordered(race))
        unknown = [trail for trail in run.trails.values() if trail.unknown]
        gaps += [wording.lost(trail.unknown) for trail in unknown if trail.unknown and trail.is_lost][:1]
        threads = math.prod(run.memory.workgroup_size) if is_stated else None
        return LdsFindings(
            _first_of_each_stretch(list(hazards.values())),
            list(find_lds_overruns(code, run, self._room, threads)) if self._room else [],
            gaps,
            {code.line(trail.unknown.index) for trail in unknown if trail.unknown and not trail.placed},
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
    return Problem(UNCHECKED, "warning", title, action, code.line(index), kernel=code.name)


class _Wording:
    def __init__(self, code: Code, memory: KernelMemory, is_stated: bool) -> None:
        self._code = code
        self._memory = memory
        self._is_stated = is_stated

    def _named(self, touch: Touch) -> str:
        return f"{self._code.decoded.instructions[touch.index].name} on {self._code.place(touch.index)}"

    def hazard(self, race: Race, place: int) -> Problem:
        code, (kind, first, second, crossing, example) = self._code, race
        wait = wait_text(crossing.pipe.counter, crossing.age, code.arch) if crossing else "s_barrier"
        verb, done = _VERBS[second.shape.kind], "read" if first.shape.kind == "load" else "written"
        if example is None:
            title = f"{self._named(first)} is still under way at this barrier, and LDS is read after it"
        elif kind == "under way":
            title = f"This {verb} LDS byte {example[2]} before {self._named(first)} has {done} it"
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
            example
            and not (first.mask_doubt or second.mask_doubt)
            and first.shape.kind != second.shape.kind
            # A read that has been issued is seldom overtaken.
            and not (crossing and first.shape.kind == "load")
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
        return code.problem_at(place, problem)

    def _cause(self, touch: Touch) -> str:
        why = touch.why or Unknown()
        names = ", ".join(dict.fromkeys(map(self._memory.name_at, sorted(why.needs))))
        return why.reason or f"needs a value for {names}"

    def unordered(self, race: Race) -> Problem:
        unknown = race.second if race.first.pattern else race.first
        title = (
            f"Whether this shares bytes with {self._named(race.first)}, which nothing orders before it. "
            f"The address on {self._code.place(unknown.index)} {self._cause(unknown)}."
        )
        return _gap(self._code, race.second.index, title, _GIVE_THE_LAUNCH)

    def lost(self, touch: Touch) -> Problem:
        title = f"Which LDS bytes this touches after its first runs. The address {self._cause(touch)}."
        return _gap(self._code, touch.index, title, _GIVE_THE_LAUNCH)
