"""Attached to every run: gathers the evidence on each check, and logs what kernels print."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ktui.worker.mismatch import Errors
from ktui.worker.tilelang.extension import Comparison
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.run import ScriptRun
from ktui.worker.tilelang.tuning.experiments import Experiments, Record, observe
from ktui.worker.tilelang.tuning.own_reference import CheckSite
from ktui.worker.tilelang.tuning.print_log import new_log, output_appended_to, prints
from ktui.worker.tilelang.tuning.replay import Recorder, synchronize

ELEMENT_LIMIT = 2**29


@dataclass
class _Case:
    record: Record
    passed: bool
    experiments: Experiments | None


class Diagnose(Recorder):
    """Fills `extras["observation"]`, `extras["experiments"]` and `extras["print_log"]`."""

    def __init__(self, run: ScriptRun, experiment: str | None = None, kernel: int | None = None) -> None:
        """`experiment` is `shapes` or `pipelining`, for the kernel of that index."""
        super().__init__(run)
        self._experiment = experiment
        self._chosen = kernel
        self._cases: dict[CapturedKernel, _Case] = {}

    @contextlib.contextmanager
    def launching(self, kernel: CapturedKernel, args: Sequence[Any]) -> Iterator[None]:
        with super().launching(kernel, args), self._logging(kernel):
            yield

    def checked(self, kernel: CapturedKernel, comparison: Comparison) -> None:
        actual, case = comparison.actual, self._cases.get(kernel)
        if not 0 < actual.numel() == comparison.expected.numel() <= ELEMENT_LIMIT or actual.is_complex():
            return
        launch, output = self.match(kernel, comparison) or (None, None)
        if case and (comparison.passed or not case.passed):
            return
        if launch is not None and output is not None:
            # In the output's own shape and type, which the script may have changed for its check.
            actual = actual.to(launch.outputs[output].dtype).reshape(launch.outputs[output].shape)
        # The script's verdict comes first: a full device must not turn it into a crash.
        with contextlib.suppress(RuntimeError):
            errors = Errors(actual, comparison.expected, comparison.rtol, comparison.atol)
            record = observe(kernel, output, errors, launch.sizes if launch else set())
            experiments = None
            if launch is not None and output is not None and (self._experiment or not comparison.passed):
                experiments = Experiments(self.run, launch, output, CheckSite(self.run))
            self._cases[kernel] = _Case(record, comparison.passed, experiments)
            kernel.extras["observation"] = record
            if not comparison.passed:
                self.run.update(kernel, extras=kernel.extras)

    def finished(self) -> None:
        for kernel, case in self._cases.items():
            if case.experiments is None or kernel.error:
                continue
            with output_appended_to(os.devnull):
                if self._experiment and kernel.index == self._chosen:
                    kernel.extras["experiments"] = self._asked_for(case.experiments)
                elif not self._experiment:
                    self.run.context.progress(f"Finding out why {kernel.name} is wrong")
                    # More evidence is welcome, and the want of it is no failure.
                    with contextlib.suppress(RuntimeError, ValueError):
                        _follow_up(case.record, case.experiments)

    def _asked_for(self, experiments: Experiments) -> list[Record]:
        if self._experiment == "pipelining":
            return experiments.pipelining()
        reshaper = experiments.reshaper
        return [
            experiments.at_shape("small", reshaper.small()),
            experiments.at_shape("ragged", reshaper.ragged()),
        ]

    @contextlib.contextmanager
    def _logging(self, kernel: CapturedKernel) -> Iterator[None]:
        if not prints(kernel):
            yield
            return
        if "print_log" not in kernel.extras:
            kernel.extras["print_log"] = new_log()
            self.run.update(kernel, extras=kernel.extras)
            if self.run.on_device(kernel):
                self.run.backend(kernel).make_room_for_prints()
        with output_appended_to(kernel.extras["print_log"]):
            yield
            launch = self.subject(kernel)
            if launch:
                synchronize(launch.device)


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
