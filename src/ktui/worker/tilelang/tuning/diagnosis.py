"""Attached to every run: gathers the evidence on each check, and logs what kernels print."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ktui.worker.core.context import resolve
from ktui.worker.run.comparing import Comparison
from ktui.worker.run.correctness.mismatch import Errors
from ktui.worker.run.script import EnvironmentChanged
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.run import ScriptRun
from ktui.worker.tilelang.tuning.experiments import Experiments, Record, observe
from ktui.worker.tilelang.tuning.own_reference import CheckSite
from ktui.worker.tilelang.tuning.print_log import count_lines, new_log, output_appended_to, prints
from ktui.worker.tilelang.tuning.replay import Recorder, synchronize

ELEMENT_LIMIT = 2**29
_SURELY_BUFFERED_LINES = 30_000
"""A launch that prints more may have lost some, so the script runs again with a larger buffer."""
_ROOMY = "KTUI_LARGE_PRINT_BUFFER"


@dataclass
class _Case:
    record: Record
    passed: bool
    experiments: Experiments | None
    output: Any
    """The identity of the values that were checked."""


class Diagnose(Recorder):
    """Fills `extras["observation"]`, `extras["experiments"]` and `extras["print_log"]`."""

    def __init__(self, run: ScriptRun, experiment: str | None = None, kernel: int | None = None) -> None:
        """`experiment` is `shapes` or `pipelining`, for the kernel of that index."""
        super().__init__(run)
        self._experiment = experiment
        self._chosen = kernel
        self._cases: dict[CapturedKernel, _Case] = {}
        if _ROOMY in (run.request.environment or {}):
            self._make_room_for_prints()

    @contextlib.contextmanager
    def launching(self, kernel: CapturedKernel, args: Sequence[Any]) -> Iterator[None]:
        with super().launching(kernel, args), self._logging(kernel):
            yield

    def checked(self, kernel: CapturedKernel, comparison: Comparison) -> None:
        actual = comparison.actual
        if 0 < actual.numel() == comparison.expected.numel() <= ELEMENT_LIMIT and not actual.is_complex():
            with self._sparing_the_run(kernel, comparison.passed):
                self._examine(kernel, comparison)

    def release(self) -> bool:
        for case in self._cases.values():
            case.experiments = None
        return super().release()

    def finished(self) -> None:
        for kernel, case in self._cases.items():
            if case.experiments is None or kernel.error:
                continue
            with output_appended_to(os.devnull), self._sparing_the_run(kernel, case.passed):
                if self._experiment and kernel.index == self._chosen:
                    kernel.extras["experiments"] = self._asked_for(case.experiments)
                elif not self._experiment:
                    self.run.context.progress(f"Finding out why {kernel.name} is wrong")
                    _follow_up(case.record, case.experiments)

    def _examine(self, kernel: CapturedKernel, comparison: Comparison) -> None:
        """The first failure stands unless a looser check of the same values passes. Else the first pass."""
        actual, case = comparison.actual, self._cases.get(kernel)
        launch, output = self.match(kernel, comparison) or (None, None)
        values = actual.data_ptr(), actual.shape
        is_second_try = case and comparison.passed and not case.passed and case.output == values
        if case and (comparison.passed or not case.passed) and not is_second_try:
            return
        experiments = None
        if launch is not None and output is not None:
            # In the output's own shape and type, which the script may have changed for its check.
            actual = actual.to(launch.outputs[output].dtype).reshape(launch.outputs[output].shape)
            if self._experiment or not comparison.passed:
                experiments = Experiments(self.run, launch, output, CheckSite(self.run))
        errors = Errors(actual, comparison.expected, comparison.rtol, comparison.atol)
        record = kernel.extras["observation"] = observe(
            kernel, output, errors, launch.sizes if launch else set()
        )
        self._cases[kernel] = _Case(record, comparison.passed, experiments, values)
        if not comparison.passed:
            self.run.update(kernel, extras=kernel.extras)

    @contextlib.contextmanager
    def _sparing_the_run(self, kernel: CapturedKernel, passed: bool) -> Iterator[None]:
        """The script's own verdict comes first: a full device or unusual IR must not turn it into a crash."""
        try:
            yield
        except Exception as error:
            reason = self.run.script.describe(error)["message"].partition("\n")[0]
            if self._experiment:
                kernel.extras["experiments"] = [{"name": self._experiment, "not_run": reason}]
            elif not passed:
                self.run.context.emit("note", text=f"The diagnosis of {kernel.name} is incomplete: {reason}")

    def _asked_for(self, experiments: Experiments) -> list[Record]:
        if self._experiment == "pipelining":
            return experiments.pipelining()
        reshaper = experiments.reshaper
        small = experiments.at_shape("small", reshaper.tiles(1))
        ragged = experiments.at_shape("ragged", reshaper.ragged())
        if _is_wrong(small) or not _is_wrong(ragged):
            return [small, ragged]
        # A ragged shape also takes a second step, and that may be what goes wrong.
        return [small, ragged, experiments.at_shape("two tiles", reshaper.tiles(2))]

    @contextlib.contextmanager
    def _logging(self, kernel: CapturedKernel) -> Iterator[None]:
        if not prints(kernel):
            yield
            return
        if "print_log" not in kernel.extras:
            with self.run.own_time():
                kernel.extras["print_log"] = new_log()
            self.run.update(kernel, extras=kernel.extras)
        log = kernel.extras["print_log"]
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
        target = self.run.request.target(self.run.request.default_target)
        backend = resolve(target.backend)(target.kind, **target.backend_options)
        getattr(torch, backend.torch_device).synchronize()
        backend.make_room_for_prints()


def _is_wrong(experiment: Record) -> bool:
    return bool("fault" in experiment or experiment.get("comparison", {}).get("mismatches"))


def _follow_up(record: Record, experiments: Experiments) -> None:
    record["repeats"] = experiments.repeats()
    spread = record["comparison"].get("spread")
    is_local = spread and (spread["tiles"] == 1 or spread["on_edge"] == spread["elements"])
    reduction, reshaper = record["reduction"], experiments.reshaper
    if record["repeats"]["differing"] or (is_local and not reduction["ragged"]):
        return
    narrow = reduction["accum"] in ("float16", "bfloat16")
    changes = {
        "aligned": reshaper.aligned(),
        "shorter": reshaper.shorter(reduction["length"]) if narrow else {},
    }
    record["experiments"] = [experiments.at_shape(name, sizes) for name, sizes in changes.items() if sizes]
