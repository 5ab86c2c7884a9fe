"""Runs a checked kernel again with one thing changed."""

import dataclasses
from functools import cached_property
from typing import Any

import torch

from ktui.worker.run import timing
from ktui.worker.run.correctness.mismatch import Errors
from ktui.worker.run.snapshots import copies
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.replaying import runnable
from ktui.worker.tilelang.run import ScriptRun
from ktui.worker.tilelang.tuning.anatomy import Anatomy, without_pipelining
from ktui.worker.tilelang.tuning.inputs import Sizes, inputs_for
from ktui.worker.tilelang.tuning.own_reference import NO_REFERENCE, CheckSite, Reference
from ktui.worker.tilelang.tuning.replay import Expectation, Launch, synchronize
from ktui.worker.tilelang.tuning.shapes import Reshaper

Record = dict[str, Any]

_RUNS = 4
_SECOND_POISON = 12.0


def observe(kernel: CapturedKernel, output: int | None, errors: Errors, sizes: set[int]) -> Record:
    """The `comparison` and `reduction` of one output."""
    anatomy = Anatomy(kernel.func)
    tile = None if output is None else anatomy.tile(output)
    comparison = errors.describe(tile if tile and len(tile) == errors.actual.dim() else None)
    return {"comparison": comparison, "reduction": anatomy.reduction(sizes, comparison["dtype"])}


class Experiments:
    """On one output of one launch. Each method returns the fields of an `Experiment`."""

    def __init__(self, run: ScriptRun, launch: Launch, output: int, site: CheckSite) -> None:
        self._run = run
        self._launch = launch
        self._output = output
        self._site = site
        self.reshaper = Reshaper(run, launch)

    @cached_property
    def _reference(self) -> Reference | None:
        return self._site.reference(self._launch, self._output)

    @cached_property
    def _as_written(self) -> CapturedKernel:
        return runnable(self._run, self._launch.kernel)

    def repeats(self) -> Record:
        """The fields of `Repeats`."""
        launch, expectation = self._launch, self._launch.expected[self._output]
        first, *others = (self._output_of(launch, launch.kernel, self._as_written) for _ in range(_RUNS))
        differing = torch.zeros(first.shape, dtype=torch.bool, device=first.device)
        for other in others:
            differing |= Errors(other, first, expectation.rtol, expectation.atol).wrong.reshape(first.shape)
        marked = self._output_of(launch, launch.kernel, self._as_written, _SECOND_POISON)
        unwritten = first.float().isnan() & (marked.float() == _SECOND_POISON)
        return {"runs": _RUNS, "differing": int(differing.sum()), "unwritten": int(unwritten.sum())}

    def at_shape(self, name: str, sizes: Sizes) -> Record:
        record = {"name": name, "change": self.reshaper.describe(sizes)}
        if not sizes:
            return {**record, "not_run": "No size of its tensors can be changed through the jit function."}
        if self._reference is None:
            return {**record, "not_run": NO_REFERENCE}
        self._run.context.progress(f"Checking at {record['change']}")
        try:
            kernel = self.reshaper.kernel_at(sizes)
            launch = Launch(kernel, inputs_for(kernel, self._launch.inputs, sizes))
            expected = self._reference(copies(launch.inputs), sizes, {})
            known = self._launch.expected[self._output]
            launch.expected[self._output] = Expectation(expected, known.rtol, known.atol)
            built = runnable(self._run, kernel)
        except Exception as error:
            return {**record, "not_run": self._run.script.describe(error)["message"]}
        return record | self._outcome(launch, kernel, built, timed=False)

    def pipelining(self) -> list[Record]:
        kernel = self._launch.kernel
        plain = without_pipelining(kernel.func)
        record = {"name": "pipelining off", "change": "the same inputs, plain loops"}
        if plain is None:
            return [{**record, "not_run": "No loop of this kernel is pipelined."}]
        self._run.context.progress("Running with pipelining off")
        configs = {**kernel.pass_configs, "tl.disable_warp_specialized": True}
        try:
            built = runnable(self._run, dataclasses.replace(kernel, func=plain, pass_configs=configs))
        except ValueError as error:
            return [{**record, "not_run": str(error)}]
        return [
            {"name": "as written", **self._outcome(self._launch, kernel, self._as_written, timed=True)},
            record | self._outcome(self._launch, kernel, built, timed=True),
        ]

    def _outcome(self, launch: Launch, kernel: CapturedKernel, built: CapturedKernel, timed: bool) -> Record:
        record: Record = {"evidence": self._run.evidence(built)}
        try:
            errors = launch.expected[self._output].errors(self._output_of(launch, kernel, built))
        except Exception as error:
            return {**record, "fault": self._run.script.describe(error)["message"].partition("\n")[0]}
        record |= observe(kernel, self._output, errors, launch.sizes)
        if timed and record["evidence"] == "measured":
            args, launcher = launch.arguments(kernel), built.launcher
            assert launcher
            record["median_ms"] = timing.measure(lambda: launcher(*args), args, launch.device.type)[
                "median_ms"
            ]
        return record

    def _output_of(
        self, launch: Launch, kernel: CapturedKernel, built: CapturedKernel, poison: float = torch.nan
    ) -> Any:
        args = launch.arguments(kernel, poison)
        assert built.launcher
        built.launcher(*args)
        synchronize(launch.device)
        return args[self._output]
