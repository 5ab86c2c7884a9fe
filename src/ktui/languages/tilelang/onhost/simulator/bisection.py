"""Finds the first pass whose IR computes something else, or has a fault that the kernel as written lacks."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ktui.languages.tilelang.onhost.simulator import grids, ir, outcomes
from ktui.languages.tilelang.onhost.simulator.arguments import Arguments
from ktui.languages.tilelang.onhost.simulator.ir import UnmodelledError
from ktui.languages.tilelang.onhost.simulator.outcomes import Outcome
from ktui.languages.tilelang.onhost.simulator.skeleton import skeleton_of
from ktui.languages.tilelang.onhost.simulator.trials import Stage, Trials, refusing_surprises
from ktui.model.simulation import Bisection


@dataclass(frozen=True)
class Snapshot:
    name: str
    occurrence: int
    program: Callable[[], ir.Program]
    has_barriers: bool


def bisect(trials: Trials, arguments: Arguments, snapshots: Sequence[Snapshot]) -> Bisection:
    """`snapshots` are the IR after each pass that changed it. Their first and last blocks are compared."""
    runs = 0

    @functools.cache
    def outcome(position: int) -> Outcome | UnmodelledError:
        nonlocal runs
        try:
            result = _run(trials, arguments, snapshots[position])
        except UnmodelledError as refusal:
            return refusal
        runs += 1
        return result

    def runnable(positions: Sequence[int]) -> int | None:
        return next((one for one in positions if isinstance(outcome(one), Outcome)), None)

    every, gaps = range(len(snapshots)), []
    good, bad = runnable(every), runnable(every[::-1])
    if good is None or bad is None:
        raise UnmodelledError(outcome(every[-1]))
    if good > 0:
        gaps.append(f"The passes up to {snapshots[good].name} were not compared: {_why(outcome(0))}.")
    if bad < every[-1]:
        gaps.append(f"The passes after {snapshots[bad].name} were not compared: {_why(outcome(bad + 1))}.")
    if arguments.valueless:
        gaps.append("Tensors that are too large to hold were taken as zeros.")
    reference = outcome(good)
    assert isinstance(reference, Outcome)

    def difference(position: int) -> str:
        result = outcome(position)
        assert isinstance(result, Outcome)
        return outcomes.difference(reference, result)

    if not difference(bad):
        return Bisection(None, runs=runs, gaps=tuple(gaps))
    while (middle := runnable(_from_the_middle(good, bad))) is not None:
        good, bad = (good, middle) if difference(middle) else (middle, bad)
    gaps += [f"The pass may be right, since the kernel has {doubt.what}." for doubt in reference.doubts]
    unjudged = tuple(snapshot.name for snapshot in snapshots[good + 1 : bad])
    return Bisection(
        snapshots[bad].name, snapshots[bad].occurrence, difference(bad), unjudged, runs, tuple(gaps)
    )


def _from_the_middle(low: int, high: int) -> list[int]:
    return sorted(range(low + 1, high), key=lambda position: abs(2 * position - low - high))


def _why(refusal: object) -> str:
    return f"the simulator does not model {refusal}"


def _run(trials: Trials, arguments: Arguments, snapshot: Snapshot) -> Outcome:
    with refusing_surprises():
        stage = Stage(snapshot.program())
    outcome = outcomes.outcome_of(trials, stage, arguments, grids.first_and_last)
    if snapshot.has_barriers:
        skeleton = Stage(skeleton_of(stage.flow))
        with trials.trial(skeleton, arguments, grids.first_and_last, has_values=False) as (launch, _):
            outcome.faults.extend(launch.faults.values())
    return outcome
