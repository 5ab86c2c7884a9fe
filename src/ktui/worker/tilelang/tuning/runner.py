"""A sweep's device: a real run of the script, then each built config in turn on the same inputs."""

import functools
import random
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy
import torch
from tilelang import tvm

from ktui.worker.tilelang import timing
from ktui.worker.tilelang.driver import launch_on_generated_inputs
from ktui.worker.tilelang.extension import Comparison
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.provenance import tensors_in
from ktui.worker.tilelang.run import ScriptRun
from ktui.worker.tilelang.tuning.builder import Record, ask, configured, fingerprint
from ktui.worker.tilelang.tuning.own_reference import CheckSite, Reference
from ktui.worker.tilelang.tuning.refitting import is_another_problem, refit, scratch_parameters
from ktui.worker.tilelang.tuning.replay import Expectation, Launch, Recorder, runnable, synchronize

_ROUNDS = 5
_LOOSEST = {1: 0.125, 2: 2e-2, 4: 1e-3, 8: 1e-7}
"""Of a typical value, by the bytes of the narrowest float, when there is no tolerance of the script's."""


class _NotRunError(Exception):
    pass


@dataclass(frozen=True)
class _Loaded:
    launcher: Callable[..., Any]
    args: list[Any]
    launch: Launch
    problem: Launch
    """The one whose inputs describe its time: the script's own, if only scratch tensors differ."""

    def run(self) -> None:
        self.launcher(*self.args)


class Runner(Recorder):
    def __init__(self, run: ScriptRun) -> None:
        super().__init__(run)
        # A runner that replaces a crashed one, or sits on another host, must draw the same inputs.
        for seed in (random.seed, numpy.random.seed, torch.manual_seed):
            seed(0)
        self._sites: dict[tuple[CapturedKernel, int], CheckSite] = {}
        self._references: dict[int, Reference | None] = {}

    def checked(self, kernel: CapturedKernel, comparison: Comparison) -> None:
        found = self.match(kernel, comparison)
        if found and found[0] is self.subject(kernel):
            self._sites[kernel, found[1]] = CheckSite(self.run)

    def finished(self) -> None:
        # TVM's own handler spends seconds on a backtrace, which would make a fault look like a hang.
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        context = self.run.context
        kernel = self.run.kernels[ask(context, "kernel")]
        if kernel.inputs is None and not kernel.error:
            launch_on_generated_inputs(self.run, kernel)
        launch = None if kernel.error else self.subject(kernel)
        if launch is None:
            ask(
                context,
                "ready",
                not_run=kernel.not_run or "The script never launches it.",
                error=kernel.error,
            )
            return
        against = "reference" if launch.expected else "baseline"
        launch.expected = launch.expected or _own_outputs(launch)
        names = (parameter["name"] for parameter in kernel.passed_parameters)
        shapes = {
            name: arg.shape for name, arg in zip(names, launch.inputs, strict=False) if hasattr(arg, "shape")
        }
        scratch = [kernel.tiles["parameters"][index]["name"] for index in scratch_parameters(launch)]
        seconds = _seconds_per_launch(launch)
        ask(context, "ready", against=against, shapes=shapes, scratch=scratch, seconds=seconds)
        while order := ask(context, "next"):
            answer = self._attempt(
                functools.partial(self._retime if "leaders" in order else self._try, launch, order)
            )
            answer["device_lost"] = "fault" in answer and not _is_healthy(launch.device)
            ask(context, "ran", **answer)
            if answer["device_lost"]:
                return

    def _attempt(self, work: Callable[[], Record]) -> Record:
        try:
            return work()
        except _NotRunError as reason:
            return {"not_run": str(reason)}
        except Exception as error:
            return {"fault": self.run.script.describe(error)["message"].partition("\n")[0]}

    def _try(self, base: Launch, order: Record) -> Record:
        loaded = self._load(base, order)
        ask(self.run.context, "launching", growth=_growth(base, loaded.launch))
        loaded.run()
        synchronize(base.device)
        record: Record = {
            "check": _check(loaded.launch, loaded.args),
            "generated": loaded.problem is not base,
        }
        if order["timed"] and not record["check"]["wrong"]:
            record["timing"] = self._time(loaded)
        return record

    def _retime(self, base: Launch, order: Record) -> Record:
        """Each round starts with another leader, so that drift falls on all alike."""
        loaded = [self._load(base, leader) for leader in order["leaders"]]
        rounds: list[list[Record]] = [[] for _ in loaded]
        for turn in range(_ROUNDS):
            for step in range(len(loaded)):
                index = (turn + step) % len(loaded)
                ask(self.run.context, "launching", growth=_growth(base, loaded[index].launch))
                rounds[index].append(self._time(loaded[index]))
        return {"rounds": rounds}

    def _load(self, base: Launch, order: Record) -> _Loaded:
        kernel = configured(self.run, base.kernel, order["config"])
        try:
            # A kernel that asks the device about itself can differ from the one built without a device.
            if order["library"] and order["fingerprint"] == fingerprint(kernel):
                launcher = tvm.runtime.load_module(order["library"])
            else:
                launcher = runnable(self.run, kernel).launcher
            launch = refit(base, kernel, functools.partial(self._reference, base))
        except ValueError as error:
            raise _NotRunError(str(error)) from error
        problem = launch if is_another_problem(base, kernel) else base
        return _Loaded(launcher, launch.arguments(kernel), launch, problem)

    def _reference(self, base: Launch, output: int) -> Reference | None:
        if output not in self._references:
            site = self._sites.get((base.kernel, output))
            self._references[output] = site.reference(base, output) if site else None
        return self._references[output]

    def _time(self, loaded: _Loaded) -> Record:
        problem = loaded.problem
        record = timing.measure(loaded.run, problem.inputs, problem.device.type)
        contended = self.run.backend(problem.kernel).device_is_shared()
        return {**record, "flops": problem.kernel.tiles["flops"], "contended": contended}


def _growth(base: Launch, launch: Launch) -> float:
    """How many times the baseline's work it may be. A product's grows faster than its inputs."""
    before, after = (sum(tensor.numel() for tensor in tensors_in(one.inputs)) for one in (base, launch))
    return float(max(1, after / max(before, 1)) ** 2)


def _seconds_per_launch(launch: Launch) -> float:
    assert launch.kernel.launcher
    args, started = timing.copies(launch.inputs), time.monotonic()
    launch.kernel.launcher(*args)
    synchronize(launch.device)
    return time.monotonic() - started


def _own_outputs(launch: Launch) -> dict[int, Expectation]:
    """With no reference, a config must at least agree with the kernel as the script builds it."""
    assert launch.kernel.launcher
    args = timing.copies(launch.inputs)
    outputs = launch.kernel.outputs(args, launch.kernel.launcher(*args))
    floats = [t for t in (*args, *outputs) if isinstance(t, torch.Tensor) and t.is_floating_point()]
    loosest = max((_LOOSEST[tensor.element_size()] for tensor in floats), default=0.0)
    expected = {}
    for index, output in zip(launch.outputs, outputs, strict=False):
        rtol = loosest if output.is_floating_point() else 0.0
        typical = float(output.float().nan_to_num(0, 0, 0).square().mean().sqrt())
        expected[index] = Expectation(output, rtol, rtol * typical)
    return expected


def _check(launch: Launch, args: list[Any]) -> Record:
    record: Record = {"wrong": False, "mismatches": 0, "elements": 0, "not_finite": 0, "max_abs_error": 0.0}
    for index, expectation in launch.expected.items():
        errors = expectation.errors(args[index])
        mismatches = int(errors.wrong.sum())
        # Where the script's check lets some elements differ, another order of sums moves their number.
        record["wrong"] |= mismatches > 2 * expectation.tolerated or bool(errors.not_finite.any())
        record["mismatches"] += mismatches
        record["elements"] += errors.wrong.numel()
        record["not_finite"] += int(errors.not_finite.sum())
        record["max_abs_error"] = max(record["max_abs_error"], float(errors.error.max()))
        record |= {"rtol": expectation.rtol, "atol": expectation.atol}
    return record


def _is_healthy(device: Any) -> bool:
    try:
        return bool(torch.ones(1, device=device).item())
    except RuntimeError:
        return False
