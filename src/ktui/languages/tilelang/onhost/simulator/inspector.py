"""Answers the run's questions about one launch of a TileLang kernel."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ktui.languages.tilelang.onhost.simulator import bisection, grids, stages
from ktui.languages.tilelang.onhost.simulator.arguments import Arguments
from ktui.languages.tilelang.onhost.simulator.ir import UnmodelledError
from ktui.languages.tilelang.onhost.simulator.layout_maps import buffer_maps
from ktui.languages.tilelang.onhost.simulator.memory import Shape
from ktui.languages.tilelang.onhost.simulator.recording import ElementWatch, Recorder
from ktui.languages.tilelang.onhost.simulator.simulation import Simulation
from ktui.languages.tilelang.onhost.simulator.stages import AfterPass
from ktui.languages.tilelang.onhost.simulator.traffic import TrafficLog, mean_traffic
from ktui.languages.tilelang.onhost.simulator.trials import Stage, refusing_surprises
from ktui.model.simulation import Bisection, Layouts, Recording
from ktui.worker.run.adapter.inspector import Inspector
from ktui.worker.run.adapter.kernel import CannotRunError

_SAMPLED_BLOCKS = 3


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    try:
        with refusing_surprises():
            yield
    except UnmodelledError as unmodelled:
        raise CannotRunError(f"The simulator does not model {unmodelled}.") from None


class LaunchInspector(Inspector):
    def __init__(
        self,
        simulation: Simulation,
        arguments: Arguments,
        history: Callable[[], Sequence[AfterPass]],
        file: str | None,
    ) -> None:
        self._simulation = simulation
        self._arguments = arguments
        self._history = history
        self._file = file

    @refusing()
    def bisect(self) -> Bisection:
        self._simulation.require_threads()
        snapshots = [bisection.Snapshot("the input", 0, self._simulation.written, has_barriers=False)]
        history = self._history()
        # Races are judged only once the last of the barriers is in.
        guarded_from = max(
            (at for at, one in enumerate(history) if one.name == stages.BARRIERS), default=len(history) - 1
        )
        for at, one in enumerate(history):
            program = functools.partial(stages.translate_module, one, self._file)
            snapshots.append(bisection.Snapshot(one.name, one.occurrence, program, at >= guarded_from))
        return bisection.bisect(self._simulation, self._arguments, snapshots)

    @refusing()
    def layouts(self, with_maps: bool) -> Layouts:
        simulation, stage = self._simulation, self._simulation.stage("skeleton")
        stage.require_known_addresses(self._arguments)
        logs: list[TrafficLog] = []
        gaps, grid = [], [1]

        def sampled(sides: Shape, which: int) -> list[int]:
            # The first block is the one that is always aligned, and under a causal mask does least.
            grid.append(math.prod(sides))
            return sorted({0, min(1, grid[-1] - 1), grid[-1] - 1})[which : which + 1]

        while len(logs) < min(_SAMPLED_BLOCKS, max(grid)):
            choose, log = (
                functools.partial(sampled, which=len(logs)),
                TrafficLog(simulation.machine.warp_size),
            )
            logs.append(log)
            with simulation.trial(stage, self._arguments, choose, [log], has_values=False) as (launch, _):
                if launch.is_cut_short:
                    gaps.append("A block was not run to its end.")
                    break
        inferred = next((one for one in self._history() if with_maps and stages.LAYOUTS in one.done), None)
        maps = tuple(buffer_maps(inferred.functions.values())) if inferred else ()
        return Layouts(mean_traffic(logs), maps, tuple(gaps), simulation.machine.warp_size)

    @refusing()
    def record(self, block: tuple[int, ...], element: tuple[str, tuple[int, ...]] | None) -> Recording:
        stage, watch = self._simulation.stage("written"), self._watch(element)
        stage.require_known_addresses(self._arguments)
        number = self._writer(stage, watch, element) if element else None
        recorder, chosen = Recorder(stage.program, watch), []

        def choose(grid: Shape) -> list[int]:
            chosen.append(_number(block, grid) if number is None else number)
            return chosen[-1:]

        with self._simulation.trial(
            stage, self._arguments, choose, [watch, recorder], after_step=recorder.after
        ) as (launch, _):
            is_cut = recorder.is_cut or launch.is_cut_short
        if not chosen:
            raise CannotRunError("Its grid has no blocks.")
        gaps = ["The block's later steps are left out."] if is_cut else []
        if self._arguments.valueless:
            gaps.append("Tensors that are too large to hold read as zeros.")
        if stage.has_phases:
            gaps.append("The block runs alone, and does not see what others write.")
        index = tuple(int(one) for one in np.unravel_index(chosen[0], recorder.grid[::-1])[::-1])
        return Recording(
            index, recorder.grid, tuple(recorder.buffers.values()), tuple(recorder.steps), tuple(gaps)
        )

    def _watch(self, element: tuple[str, tuple[int, ...]] | None) -> ElementWatch:
        if element is None:
            return ElementWatch(None)
        if (found := self._arguments.element(*element)) is None:
            raise CannotRunError(f"{element[0]} has no element {list(element[1])}.")
        return ElementWatch(*found)

    def _writer(self, stage: Stage, watch: ElementWatch, element: tuple[str, tuple[int, ...]]) -> int:
        if self._arguments.valueless:
            raise CannotRunError("The grid is too large to find the block that wrote an element.")
        with self._simulation.trial(stage, self._arguments, grids.every_block, [watch], step_limit=math.inf):
            number, watch.block = watch.block, None
        if number is None:
            raise CannotRunError(f"No block writes {element[0]}{list(element[1])}.")
        return number


def _number(block: tuple[int, ...], grid: Shape) -> int:
    """A negative index counts from the end."""
    index = (*block, 0, 0, 0)[: len(grid)]
    if len(block) > len(grid) or not all(-side <= one < side for one, side in zip(index, grid, strict=True)):
        raise CannotRunError(f"There is no block {block} in a grid of {' × '.join(map(str, grid))}.")
    return int(np.ravel_multi_index(index[::-1], grid[::-1], mode="wrap"))
