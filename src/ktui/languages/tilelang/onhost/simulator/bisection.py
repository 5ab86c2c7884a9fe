"""Finds the first pass whose IR computes something else, or has a fault that the kernel as written lacks."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from ktui.languages.tilelang.onhost.simulator import grids, ir
from ktui.languages.tilelang.onhost.simulator.arguments import Arguments, Journal
from ktui.languages.tilelang.onhost.simulator.ir import UnmodelledError
from ktui.languages.tilelang.onhost.simulator.numbers import Value, is_float, widened
from ktui.languages.tilelang.onhost.simulator.simulation import Simulation, Stage, refusing_surprises
from ktui.languages.tilelang.onhost.simulator.skeleton import skeleton_of
from ktui.model.kernel import Fault
from ktui.model.simulation import Bisection
from ktui.worker.run.tensors.closeness import are_close


@dataclass(frozen=True)
class Snapshot:
    name: str
    occurrence: int
    program: Callable[[], ir.Program]
    has_barriers: bool


@dataclass(frozen=True)
class _Outcome:
    written: dict[str, tuple[Value, Value, tuple[int, ...]]]
    """By tensor: the elements that were written, their values, and the tensor's shape."""
    faults: list[Fault]


def bisect(simulation: Simulation, arguments: Arguments, snapshots: Sequence[Snapshot]) -> Bisection:
    """`snapshots` are the IR after each pass that changed it. Their first and last blocks are compared."""
    runs = 0

    @functools.cache
    def outcome(position: int) -> _Outcome | UnmodelledError:
        nonlocal runs
        try:
            result = _run(simulation, arguments, snapshots[position])
        except UnmodelledError as refusal:
            return refusal
        runs += 1
        return result

    def runnable(positions: Sequence[int]) -> int | None:
        return next((one for one in positions if isinstance(outcome(one), _Outcome)), None)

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

    def difference(position: int) -> str:
        result = outcome(position)
        assert isinstance(reference, _Outcome) and isinstance(result, _Outcome)
        return _difference(reference, result)

    if not difference(bad):
        return Bisection(None, runs=runs, gaps=tuple(gaps))
    while (middle := runnable(_from_the_middle(good, bad))) is not None:
        good, bad = (good, middle) if difference(middle) else (middle, bad)
    unjudged = tuple(snapshot.name for snapshot in snapshots[good + 1 : bad])
    return Bisection(
        snapshots[bad].name, snapshots[bad].occurrence, difference(bad), unjudged, runs, tuple(gaps)
    )


def _from_the_middle(low: int, high: int) -> list[int]:
    return sorted(range(low + 1, high), key=lambda position: abs(2 * position - low - high))


def _why(refusal: object) -> str:
    return f"the simulator does not model {refusal}"


def _run(simulation: Simulation, arguments: Arguments, snapshot: Snapshot) -> _Outcome:
    with refusing_surprises():
        stage = Stage(snapshot.program())
    simulation.require_known_addresses(stage, arguments)
    with simulation.trial(stage, arguments, grids.first_and_last) as (launch, journal):
        if launch.steps > launch.step_limit:
            raise UnmodelledError("a block of this length; use a smaller size")
        # The order in which atomics are answered is free, and lowering changes it.
        written = {} if stage.flow.orders_blocks else _written(arguments, journal)
        faults = list(launch.faults.values())
    if snapshot.has_barriers:
        skeleton = Stage(skeleton_of(stage.flow))
        with simulation.trial(skeleton, arguments, grids.first_and_last, has_values=False) as (launch, _):
            faults += launch.faults.values()
    return _Outcome(written, faults)


def _written(arguments: Arguments, journal: Journal) -> dict[str, tuple[Value, Value, tuple[int, ...]]]:
    found = {}
    for storage, dtype in arguments.element_types.items():
        elements = np.unique(journal.bytes_written(storage) // dtype.itemsize)
        found[storage.name] = elements, storage.typed(dtype)[elements], storage.shape
    return found


def _difference(reference: _Outcome, outcome: _Outcome) -> str:
    known = {fault.id for fault in reference.faults}
    if gained := [fault for fault in outcome.faults if fault.id not in known]:
        return f"It gains a fault: {gained[0].message}"
    for name, (elements, values, shape) in reference.written.items():
        others, other_values, _ = outcome.written.get(name, (elements, values, shape))
        if not np.array_equal(elements, others):
            first = np.setxor1d(elements, others)[0]
            verb = "is no longer" if first in elements else "is now also"
            counts = f"{others.size:,} elements against {elements.size:,}"
            return f"{_element(name, first, shape)} {verb} written: {counts}."
        if (wrong := ~_are_close(values, other_values)).any():
            first = wrong.argmax()
            change = f"{widened(other_values[first]):.6g}, and was {widened(values[first]):.6g}"
            counts = f"{wrong.sum():,} of {wrong.size:,} differ"
            return f"{_element(name, elements[first], shape)} is {change}. {counts}."
    return ""


def _element(name: str, flat: int, shape: tuple[int, ...]) -> str:
    fits = shape and flat < np.prod(shape)
    return f"{name}[{', '.join(map(str, np.unravel_index(flat, shape))) if fits else flat}]"


def _are_close(first: Value, second: Value) -> Value:
    if not is_float(first.dtype):
        return first == second
    step = float(ml_dtypes.finfo(first.dtype).eps)
    return are_close(widened(first).astype(np.float64), widened(second).astype(np.float64), step)
