"""Attached to every run: gathers the evidence on each check, and logs what kernels print."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ktui.model.diagnosis import Experiment, Observation
from ktui.model.kernel import Extras
from ktui.model.request import DiagnosisSpec
from ktui.model.run_events import KernelDiagnosed, Noted
from ktui.worker.run.adapter.kernel import HostKernel
from ktui.worker.run.correctness.experiments import Experiments, observe
from ktui.worker.run.correctness.mismatch import Errors
from ktui.worker.run.correctness.own_reference import CheckSite
from ktui.worker.run.correctness.print_log import count_lines, log_folder, new_log, output_appended_to
from ktui.worker.run.correctness.recorder import Recorder, synchronize
from ktui.worker.run.script import EnvironmentChanged
from ktui.worker.run.script_run import ScriptRun
from ktui.worker.run.tensors.comparing import CheckedPair

ELEMENT_LIMIT = 2**29
_SURELY_BUFFERED_LINES = 30_000
"""A launch that prints more may have lost some, so the script runs again with a larger buffer."""
_ROOMY = "KTUI_LARGE_PRINT_BUFFER"


@dataclass
class _Case:
    observation: Observation
    passed: bool
    experiments: Experiments | None
    output: Any
    """The identity of the values that were checked."""


class Diagnose(Recorder[DiagnosisSpec]):
    """It fills in each kernel's `extras`."""

    def __init__(self, run: ScriptRun, spec: DiagnosisSpec) -> None:
        super().__init__(run, spec)
        run.guard.cache_folders.append(log_folder())
        self._experiment = spec.experiment
        self._cases: dict[HostKernel, _Case] = {}
        if _ROOMY in (run.request.environment or {}):
            self._make_room_for_prints()

    @contextlib.contextmanager
    def launching(self, kernel: HostKernel, args: Sequence[Any]) -> Iterator[None]:
        with super().launching(kernel, args), self._logging(kernel):
            yield

    def checked(self, kernel: HostKernel, pair: CheckedPair) -> None:
        actual = pair.actual
        if 0 < actual.numel() == pair.expected.numel() <= ELEMENT_LIMIT and not actual.is_complex():
            with self._sparing_the_run(kernel, pair.passed):
                self._examine(kernel, pair)

    def release(self) -> bool:
        for case in self._cases.values():
            case.experiments = None
        return super().release()

    def finished(self) -> None:
        for kernel, case in self._cases.items():
            if case.experiments is None or kernel.error:
                continue
            if kernel.search and kernel.search.faults and not self._experiment:
                # The cause is known.
                continue
            with output_appended_to(os.devnull), self._sparing_the_run(kernel, case.passed):
                if self._experiment and kernel.index == self.spec.kernel:
                    self._report(
                        kernel, replace(kernel.extras, experiments=tuple(self._asked_for(case.experiments)))
                    )
                elif not self._experiment:
                    self.run.context.progress(f"Finding out why {kernel.name} is wrong")
                    self._follow_up(kernel, case.observation, case.experiments)

    def _examine(self, kernel: HostKernel, pair: CheckedPair) -> None:
        """The first failure stands unless a looser check of the same values passes. Else the first pass."""
        actual, case = pair.actual, self._cases.get(kernel)
        launch, output = self.match(kernel, pair) or (None, None)
        values = actual.data_ptr(), actual.shape
        is_second_try = case and pair.passed and not case.passed and case.output == values
        if case and (pair.passed or not case.passed) and not is_second_try:
            return
        experiments = None
        if launch is not None and output is not None:
            # In the output's own shape and type, which the script may have changed for its check.
            actual = actual.to(launch.outputs[output].dtype).reshape(launch.outputs[output].shape)
            if self._experiment or not pair.passed:
                experiments = Experiments(self.run, launch, output, CheckSite(self.run))
        errors = Errors(actual, pair.expected, pair.rtol, pair.atol)
        observation = observe(kernel, output, errors, launch.sizes if launch else set())
        comparison = replace(observation.comparison, is_scripts_tolerance=pair.is_scripts_tolerance)
        observation = replace(observation, comparison=comparison)
        self._cases[kernel] = _Case(observation, pair.passed, experiments, values)
        self._report(kernel, replace(kernel.extras, observation=observation))

    def _follow_up(self, kernel: HostKernel, observation: Observation, experiments: Experiments) -> None:
        repeats = experiments.repeats()
        observation = replace(observation, repeats=repeats)
        self._report(kernel, replace(kernel.extras, observation=observation))
        spread, reduction = observation.comparison.spread, observation.reduction
        is_local = spread and (spread.tiles == 1 or spread.on_edge == spread.elements)
        if repeats.differing or (is_local and not reduction.ragged):
            return
        changes = {"aligned": experiments.reshaper.aligned()}
        if reduction.accum in ("float16", "bfloat16"):
            changes["shorter"] = experiments.reshaper.shorter(reduction.length)
        tried = tuple(experiments.at_shape(name, sizes) for name, sizes in changes.items() if sizes)
        self._report(kernel, replace(kernel.extras, observation=replace(observation, experiments=tried)))

    def _report(self, kernel: HostKernel, extras: Extras) -> None:
        kernel.extras = extras
        self.run.report(KernelDiagnosed(kernel.index, extras))

    @contextlib.contextmanager
    def _sparing_the_run(self, kernel: HostKernel, passed: bool) -> Iterator[None]:
        """The script's own verdict comes first: a full device or unusual IR must not turn it into a crash."""
        try:
            yield
        except Exception as error:
            reason = self.run.script.headline(error)
            if self._experiment:
                failed = Experiment(self._experiment, not_run=reason)
                self._report(kernel, replace(kernel.extras, experiments=(failed,)))
            elif not passed:
                self.run.context.emit(Noted(f"The diagnosis of {kernel.name} is incomplete: {reason}"))

    def _asked_for(self, experiments: Experiments) -> list[Experiment]:
        if self._experiment == "pipelining":
            return experiments.pipelining()
        reshaper = experiments.reshaper
        small = experiments.at_shape("small", reshaper.tiles(1))
        ragged = experiments.at_shape("ragged", reshaper.ragged())
        if small.failed or not ragged.failed:
            return [small, ragged]
        # A ragged shape also takes a second step, and that may be what goes wrong.
        return [small, ragged, experiments.at_shape("two tiles", reshaper.tiles(2))]

    @contextlib.contextmanager
    def _logging(self, kernel: HostKernel) -> Iterator[None]:
        if not kernel.may_print:
            yield
            return
        log = kernel.extras.print_log
        if log is None:
            with self.run.own_time():
                log = new_log()
            self._report(kernel, replace(kernel.extras, print_log=log))
        start = os.path.getsize(log)
        with contextlib.ExitStack() as stack:
            # In the script's time, a stubbed run would divert the log as one of the script's files.
            with self.run.own_time():
                stack.enter_context(output_appended_to(log))
            yield
            launch = self.subject(kernel)
            if launch:
                synchronize(launch.device)
        environment = self.run.request.environment or {}
        may_drop_lines = self.run.on_device(kernel) and _ROOMY not in environment
        if may_drop_lines and count_lines(log, start) >= _SURELY_BUFFERED_LINES:
            raise EnvironmentChanged({**environment, _ROOMY: "1"})

    def _make_room_for_prints(self) -> None:
        """The buffer can grow only in a context that has launched nothing, not even for torch."""
        target = self.run.request.default_target
        getattr(torch, target.backend.torch_device).synchronize()
        self.run.backend(target).make_room_for_prints()
