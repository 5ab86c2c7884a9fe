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

from ktui.worker.run import timing
from ktui.worker.run.comparing import Comparison, chosen_tolerance
from ktui.worker.run.correctness.mismatch import Errors
from ktui.worker.run.provenance.origins import tensors_in
from ktui.worker.run.snapshots import copies
from ktui.worker.tilelang.driver import launch_on_generated_inputs
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.replaying import outputs_of, runnable, taking_outputs
from ktui.worker.tilelang.run import ScriptRun
from ktui.worker.tilelang.tuning.builder import Record, ask, configured, fingerprint
from ktui.worker.tilelang.tuning.own_reference import CheckSite, Reference
from ktui.worker.tilelang.tuning.refitting import is_another_problem, refit
from ktui.worker.tilelang.tuning.replay import Expectation, Launch, Recorder, synchronize

_ROUNDS = 5


class _NotRunError(Exception):
    pass


@dataclass(frozen=True)
class _Loaded:
    kernel: CapturedKernel
    launcher: Callable[..., Any]
    args: list[Any]
    launch: Launch
    problem: Launch
    """The one whose inputs describe its time: the script's own, if only scratch tensors differ."""
    restore: Callable[[], None]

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
        self._others: list[Launch] = []
        """The script's further checked launches, which a config must get right too."""

    def checked(self, kernel: CapturedKernel, comparison: Comparison) -> None:
        found = self.match(kernel, comparison)
        if found and found[0] is self.subject(kernel):
            self._sites[kernel, found[1]] = CheckSite(self.run)

    def release(self) -> bool:
        self._sites.clear()
        return super().release()

    def finished(self) -> None:
        # TVM's own handler spends seconds on a backtrace, which would make a fault look like a hang.
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        context = self.run.context
        kernel = self.run.kernels[ask(context, "kernel")]
        if not (kernel.launched or kernel.skipped_launches or kernel.error):
            launch_on_generated_inputs(self.run, kernel)
        elif kernel.inputs is not None and self.subject(kernel) is None:
            # The script launched it only inside a graph.
            self.run.launches(kernel, *copies(kernel.inputs))
        launch = None if kernel.error else self.subject(kernel)
        if launch is None:
            ask(
                context,
                "ready",
                not_run=kernel.skip_reason
                or kernel.not_run
                or kernel.no_inputs
                or "The script never launches it.",
                error=kernel.error,
            )
            return
        against = "reference" if launch.expected else "baseline"
        _expect_every_output(self.run, launch)
        self._others = [
            other
            for other in self._launches[kernel]
            if other is not launch and other.expected and _is_reproducible(self.run, other)
        ]
        names = (parameter["name"] for parameter in kernel.passed_parameters)
        shapes = {
            name: arg.shape for name, arg in zip(names, launch.inputs, strict=False) if hasattr(arg, "shape")
        }
        scratch = [kernel.tiles["parameters"][index]["name"] for index in sorted(launch.unchecked)]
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
            "check": _check(loaded.launch, base, loaded.args),
            "generated": loaded.problem is not base,
        }
        for other in self._others if loaded.launch is base else ():
            if not record["check"]["wrong"]:
                ask(self.run.context, "launching", growth=_growth(base, other))
                args = other.arguments(loaded.kernel)
                loaded.launcher(*args)
                found = _check(other, other, args)
                record["check"] = found if found["wrong"] else record["check"]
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
        args = launch.arguments(kernel)
        return _Loaded(
            kernel, launcher, args, launch, problem, timing.restoring(args, taking_outputs(kernel).updated)
        )

    def _reference(self, base: Launch, output: int) -> Reference | None:
        if output not in self._references:
            site = self._sites.get((base.kernel, output))
            self._references[output] = site.reference(base, output) if site else None
        return self._references[output]

    def _time(self, loaded: _Loaded) -> Record:
        problem = loaded.problem
        record = timing.measure(loaded.run, problem.inputs, problem.device.type, loaded.restore)
        contended = self.run.backend(problem.kernel).device_is_shared()
        return {**record, "flops": problem.kernel.tiles["flops"], "contended": contended}


def _growth(base: Launch, launch: Launch) -> float:
    """How many times the baseline's work it may be. A product's grows faster than its inputs."""
    before, after = (sum(tensor.numel() for tensor in tensors_in(one.inputs)) for one in (base, launch))
    return float(max(1, after / max(before, 1)) ** 2)


def _seconds_per_launch(launch: Launch) -> float:
    assert launch.kernel.launcher
    args, started = copies(launch.inputs), time.monotonic()
    launch.kernel.launcher(*args)
    synchronize(launch.device)
    return time.monotonic() - started


def _expect_every_output(run: ScriptRun, launch: Launch) -> None:
    """Where the script has no reference, a config must at least agree with the script's own build."""
    kernel, parameters = launch.kernel, launch.kernel.tiles["parameters"]
    unchecked = [index for index in kernel.output_indices if index not in launch.expected]
    overwritten = {i for i in kernel.output_indices if i not in kernel.out_idx and not parameters[i]["read"]}
    launch.unchecked = frozenset(unchecked if launch.expected else ())
    if not (unchecked or overwritten):
        return
    outputs = outputs_of(run, kernel, launch.inputs, overwritten)
    # A script may hand in zeros for the elements that its kernel rightly leaves alone.
    checked = {index: launch.expected[index] for index in overwritten & launch.expected.keys()}
    relied_on = {index for index, known in checked.items() if _is_wrong(known, known.errors(outputs[index]))}
    launch.poisoned = frozenset(overwritten - relied_on)
    inputs = list(tensors_in(launch.inputs))
    for index in unchecked:
        tolerance = chosen_tolerance(outputs[index], outputs[index], inputs, kernel.tiles["multiplies"])
        launch.expected[index] = Expectation(outputs[index], *tolerance)


def _is_reproducible(run: ScriptRun, launch: Launch) -> bool:
    """The script may have changed a launch's inputs since, and then even its own build would seem wrong."""
    outputs = outputs_of(run, launch.kernel, launch.inputs, set())
    return not any(_is_wrong(known, known.errors(outputs[index])) for index, known in launch.expected.items())


def _is_wrong(expectation: Expectation, errors: Errors) -> bool:
    """Where the script's check lets some elements differ, another order of sums moves their number."""
    return int(errors.wrong.sum()) > 2 * expectation.tolerated or bool(errors.not_finite.any())


def _check(launch: Launch, base: Launch, args: list[Any]) -> Record:
    record: Record = {"mismatches": 0, "elements": 0, "not_finite": 0, "max_abs_error": 0.0}
    outputs = []
    for index in base.kernel.output_indices:
        expectation, name = launch.expected.get(index), base.kernel.tiles["parameters"][index]["name"]
        if expectation is None:
            outputs.append({"name": name, "against": None, "wrong": False})
            continue
        errors = expectation.errors(args[index])
        against = "baseline" if index in base.unchecked else "reference"
        outputs.append({"name": name, "against": against, "wrong": _is_wrong(expectation, errors)})
        record["mismatches"] += int(errors.wrong.sum())
        record["elements"] += errors.wrong.numel()
        record["not_finite"] += int(errors.not_finite.sum())
        record["max_abs_error"] = max(record["max_abs_error"], float(errors.error.max()))
        record = {"rtol": expectation.rtol, "atol": expectation.atol, **record}
    return {**record, "outputs": outputs, "wrong": any(output["wrong"] for output in outputs)}


def _is_healthy(device: Any) -> bool:
    try:
        return bool(torch.ones(1, device=device).item())
    except RuntimeError:
        return False
