"""The order of a run: hook the libraries, run the script, then build, check and time what it left."""

import sys
from typing import Any

import tilelang
import tilelang.utils.tensor
import torch

from ktui.worker.run import timing
from ktui.worker.run.checks.helpers import Helpers
from ktui.worker.run.limits import ScriptStopped
from ktui.worker.run.patching import wrap
from ktui.worker.run.provenance.origins import tensors_in
from ktui.worker.run.snapshots import copies
from ktui.worker.tilelang import absent_device, reference
from ktui.worker.tilelang.capture import Capture
from ktui.worker.tilelang.ending import report_ending
from ktui.worker.tilelang.generating import generated_arguments, has_fixed_sizes
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.run import ScriptRun

_ALONE_SECONDS = 10.0


class _NeverEndsError(Exception):
    pass


def drive(run: ScriptRun) -> dict[str, Any]:
    request, context = run.request, run.context
    context.emit(
        "versions", tilelang=tilelang.__version__, torch=str(torch.__version__), python=sys.version.split()[0]
    )
    accepted: set[str] = set()
    _install_hooks(run, accepted)
    context.progress("Running the script")
    failed = _run_script(run)
    with run.own_time():
        context.emit(
            "script_ended", unused=sorted(request.overrides.keys() - accepted), skipped=run.launches.skipped
        )
        # A verdict waits for the binary, since a kernel that does not build must never have been green.
        for kernel in run.kernels:
            if request.binaries and not (kernel.binary or kernel.error or run.on_device(kernel)):
                run.build(kernel)
        if request.mode != "compile":
            _give_verdicts(run, failed)
        if request.mode == "device" and request.timing and not _time_all(run):
            return {}
        for extension in run.extensions:
            extension.finished()
        for kernel in run.kernels:
            run.update(kernel, extras=kernel.extras)
    return {}


def launch_on_generated_inputs(run: ScriptRun, kernel: CapturedKernel) -> None:
    if not has_fixed_sizes(kernel):
        kernel.not_run = (
            kernel.not_run or "The script never launches it, and its sizes are known only at launch."
        )
        return
    run.make_runnable(kernel)
    if kernel.launcher:
        device = run.backend(kernel).torch_device if run.on_device(kernel) else "cpu"
        run.launches(kernel, *generated_arguments(kernel, device))
    elif not kernel.error:
        kernel.skipped_launches += 1


def _install_hooks(run: ScriptRun, accepted: set[str]) -> None:
    request = run.request
    default = request.target(request.default_target)
    Capture(run, accepted).install()
    run.judge.install()
    helpers = Helpers(run, run.judge, run.follower.meetings)
    helpers.install()
    helpers.watch(tilelang.utils.tensor, "torch_assert_close", also_in="tilelang")
    tilelang.logger.addHandler(run.logged_warnings)
    if request.mode == "device":
        wrap(tilelang.profiler, "do_bench", run.launches.benchmark, also_in="tilelang")
    else:
        absent_device.pretend(default.device_properties, run.judge, run.launches.replay_without_device)
        # Library code asks for the current target while it builds a kernel.
        wrap(tilelang.backend.target, "auto_detect_target", lambda _: default.tilelang)
        run.guard.engage()
    run.observer.install()


def _run_script(run: ScriptRun) -> bool:
    """Returns whether it failed in a way that its failed checks may explain."""
    request = run.request
    try:
        with run.clock.running():
            try:
                run.script.execute(request.args, request.call, warm=request.environment is None)
            except (Exception, SystemExit):
                run.script.end()
                raise
            run.script.end()
    except (Exception, SystemExit, ScriptStopped, KeyboardInterrupt) as error:
        with run.own_time():
            return report_ending(run, error)
    return False


def _give_verdicts(run: ScriptRun, failed: bool) -> None:
    for kernel in run.kernels:
        try:
            _finish_running(run, kernel)
        except Exception as error:
            run.fail(kernel, run.script.describe(error))
    run.judge.close()
    names = [kernel.name for kernel in run.kernels]
    for index, kernel in enumerate(run.kernels):
        reason = kernel.skip_reason or kernel.not_run
        if kernel.launched and kernel.skipped_launches:
            count = (
                "1 launch was"
                if kernel.skipped_launches == 1
                else f"{kernel.skipped_launches:,} launches were"
            )
            cause = reason.partition(", which")[0].rstrip(".")
            run.judge.ledger.left_out(index, f"{count} not run: {cause[0].lower()}{cause[1:]}")
        outputs = [parameter["name"] for parameter in kernel.tiles["parameters"] if parameter["output"]]
        run.update(
            kernel,
            check=run.judge.ledger.verdict(index, outputs, names, failed),
            not_run="" if kernel.launched or kernel.error else reason or "The script never launches it.",
            skipped_launches=kernel.skipped_launches,
        )


def _finish_running(run: ScriptRun, kernel: CapturedKernel) -> None:
    request = run.request
    if kernel.captured_args is not None:
        run.launches.keep_inputs(kernel, kernel.captured_args)
    if kernel.error or request.kernel not in (None, kernel.name):
        return
    if not (kernel.launched or kernel.skipped_launches) and (request.call or request.reference):
        launch_on_generated_inputs(run, kernel)
    if kernel.launched and request.reference:
        reference.check(run, kernel, request.reference)


def _time_all(run: ScriptRun) -> bool:
    """Returns whether the device is free. A failure here is not the kernel's, whose launches went well."""
    for kernel in run.kernels:
        if not (kernel.launched and run.on_device(kernel)) or kernel.error or kernel.prints:
            continue
        if kernel.inputs is None:
            run.update(kernel, not_timed=kernel.no_inputs)
            continue
        run.context.progress(f"Timing {kernel.name}")
        try:
            run.update(kernel, timing=_time(run, kernel, kernel.inputs))
        except _NeverEndsError:
            reason = (
                f"Launched by itself, it did not end in {_ALONE_SECONDS:g} s. It may wait for another kernel."
            )
            run.update(kernel, not_timed=reason)
            for later in run.kernels[run.kernels.index(kernel) + 1 :]:
                run.update(later, not_timed=f"{kernel.name} still holds the device.")
            return False
        except Exception as error:
            cause = run.script.describe(error)["message"].partition("\n")[0]
            run.update(kernel, not_timed=f"Launching it again by itself failed: {cause}")
    return True


def _time(run: ScriptRun, kernel: CapturedKernel, inputs: list[Any]) -> dict[str, Any]:
    """The fields of a `Timing`."""
    launcher, backend = kernel.launcher, run.backend(kernel)
    assert launcher
    getattr(torch, backend.torch_device).synchronize()
    args = copies(inputs)
    restore = timing.restoring(args, kernel.updated)
    moved = sum(tensor.nbytes for tensor in tensors_in((args, launcher(*args))))
    if not timing.finishes(backend.torch_device, _ALONE_SECONDS):
        raise _NeverEndsError
    record = timing.measure(lambda: launcher(*args), args, backend.torch_device, restore)
    rates = {"flops": kernel.tiles["flops"], "bytes_moved": None if kernel.tiles["multiplies"] else moved}
    return {**record, **rates, "contended": backend.device_is_shared()}
