"""Runs a checked kernel again with one thing changed."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from ktui.model.diagnosis import Experiment, Observation, Repeats
from ktui.worker.run.adapter.kernel import HostKernel, Launcher
from ktui.worker.run.correctness.inputs import Sizes, inputs_for
from ktui.worker.run.correctness.mismatch import Errors
from ktui.worker.run.correctness.own_reference import NO_REFERENCE, CheckSite, Reference
from ktui.worker.run.correctness.recorder import Expectation, RecordedLaunch, synchronize
from ktui.worker.run.correctness.shapes import Reshaper
from ktui.worker.run.device import timing
from ktui.worker.run.script_run import ScriptRun
from ktui.worker.run.tensors.snapshots import SECOND_POISON, copies, never_written

_RUNS = 4


def observe(kernel: HostKernel, output: int | None, errors: Errors, sizes: set[int]) -> Observation:
    anatomy = kernel.anatomy()
    tile = None if output is None else anatomy.tiles.get(output)
    comparison = errors.describe(tile if tile and len(tile) == errors.actual.dim() else None)
    return Observation(comparison, anatomy.reduction(sizes, comparison.dtype))


class Experiments:
    """They are all made on one output of one launch."""

    def __init__(self, run: ScriptRun, launch: RecordedLaunch, output: int, site: CheckSite) -> None:
        self._run = run
        self._launch = launch
        self._output = output
        self._site = site
        self.reshaper = Reshaper(launch)

    @cached_property
    def _reference(self) -> Reference | None:
        return self._site.reference(self._launch, self._output)

    @cached_property
    def _as_written(self) -> Launcher:
        return self._run.builds.runnable(self._launch.kernel)

    def repeats(self) -> Repeats:
        launch, expectation = self._launch, self._launch.expected[self._output]
        # A preview does the same every time.
        runs = _RUNS if self._run.on_device(launch.kernel) else 1
        first, *others = (self._output_of(launch, self._as_written) for _ in range(runs))
        differing = torch.zeros(first.shape, dtype=torch.bool, device=first.device)
        for other in others:
            differing |= Errors(other, first, expectation.rtol, expectation.atol).wrong.reshape(first.shape)
        marked = self._output_of(launch, self._as_written, SECOND_POISON)
        unwritten = never_written(first, marked)
        return Repeats(runs, int(differing.sum()), int(unwritten.sum()))

    def at_shape(self, name: str, sizes: Sizes) -> Experiment:
        planned = Experiment(name, self.reshaper.describe(sizes))
        if not sizes:
            return replace(planned, not_run="No size of its tensors can be changed through the jit function.")
        if self._reference is None:
            return replace(planned, not_run=NO_REFERENCE)
        self._run.context.progress(f"Checking at {planned.change}")
        try:
            kernel = self.reshaper.kernel_at(sizes)
            launch = RecordedLaunch(kernel, inputs_for(kernel, self._launch.inputs, sizes))
            expected = self._reference(copies(launch.inputs), sizes, {})
            known = self._launch.expected[self._output]
            launch.expected[self._output] = Expectation(expected, known.rtol, known.atol)
            launcher = self._run.builds.runnable(kernel)
        except Exception as error:
            return replace(planned, not_run=self._run.script.describe(error).message)
        return self._carry_out(planned, launch, launcher, is_timed=False)

    def pipelining(self) -> list[Experiment]:
        planned = Experiment("pipelining off", "the same inputs, plain loops")
        unpipelined = self._launch.kernel.without_pipelining()
        if unpipelined is None:
            return [replace(planned, not_run="No loop of this kernel is pipelined.")]
        self._run.context.progress("Running with pipelining off")
        try:
            launcher = self._run.builds.runnable(unpipelined)
        except ValueError as error:
            return [replace(planned, not_run=str(error))]
        return [
            self._carry_out(Experiment("as written"), self._launch, self._as_written, is_timed=True),
            self._carry_out(planned, self._launch, launcher, is_timed=True),
        ]

    def _carry_out(
        self, planned: Experiment, launch: RecordedLaunch, launcher: Launcher, is_timed: bool
    ) -> Experiment:
        done = replace(planned, evidence=self._run.evidence(self._launch.kernel))
        try:
            errors = launch.expected[self._output].errors(self._output_of(launch, launcher))
        except Exception as error:
            return replace(done, fault=self._run.script.headline(error))
        seen = observe(launch.kernel, self._output, errors, launch.sizes)
        done = replace(done, comparison=seen.comparison, reduction=seen.reduction)
        if not is_timed or done.evidence != "measured":
            return done
        args = launch.arguments(launch.kernel)
        timer = timing.Timer(self._run.backend(launch.kernel.target), self._run.request.warm_cache)
        return replace(done, median_ms=timer.measure(lambda: launcher(*args), args).median_ms)

    def _output_of(self, launch: RecordedLaunch, launcher: Launcher, poison: float = torch.nan) -> Any:
        args = launch.arguments(launch.kernel, poison)
        launcher(*args)
        synchronize(launch.device)
        return args[self._output]
