"""The order of a run: hook the libraries, run the script, then build, check and time what it left."""

import sys
from collections.abc import Callable
from typing import Any

import tilelang
import torch

from ktui.worker.tilelang import absent_device, checks, reference, timing
from ktui.worker.tilelang.capture import Capture
from ktui.worker.tilelang.diversion import Diversion
from ktui.worker.tilelang.kernel import CapturedKernel, Recipe
from ktui.worker.tilelang.limits import LimitReached
from ktui.worker.tilelang.patching import wrap
from ktui.worker.tilelang.provenance import tensors_in
from ktui.worker.tilelang.run import ScriptRun

# No made-up value can cause these.
_ALWAYS_THE_SCRIPTS = (NameError, SyntaxError, ImportError)


def drive(run: ScriptRun) -> dict[str, Any]:
    request, context = run.request, run.context
    context.emit(
        "versions", tilelang=tilelang.__version__, torch=str(torch.__version__), python=sys.version.split()[0]
    )
    accepted: set[str] = set()
    _install_hooks(run, accepted)
    context.progress("Running the script")
    try:
        with run.clock.running():
            run.script.execute(request.args, request.call, warm=request.environment is None)
    except (Exception, SystemExit, LimitReached, KeyboardInterrupt) as error:
        with run.own_time():
            _report_ending(run, error)
    with run.own_time():
        context.emit(
            "script_ended", unused=sorted(request.overrides.keys() - accepted), skipped=run.launches.skipped
        )
        for kernel in run.kernels:
            if request.mode != "compile":
                _finish_running(run, kernel)
        for kernel in run.kernels:
            if request.binaries and not (kernel.binary or kernel.error or run.on_device(kernel)):
                run.build(kernel)
        for extension in run.extensions:
            extension.finished()
        for kernel in run.kernels:
            run.update(kernel, extras=kernel.extras)
    return {}


def _install_hooks(run: ScriptRun, accepted: set[str]) -> None:
    request = run.request
    default = request.target(request.default_target)
    Capture(run, accepted).install()
    checks.watch_checks(run)
    if request.mode == "device":
        wrap(tilelang.profiler, "do_bench", lambda *a, **k: _benchmark(run, *a, **k), also_in="tilelang")
    else:
        absent_device.pretend(default.device_properties, run.observer)
        # Library code asks for the current target while it builds a kernel.
        wrap(tilelang.backend.target, "auto_detect_target", lambda _: default.tilelang)
    if request.scratch:
        Diversion(
            request.scratch,
            lambda: not run.paused and (request.mode != "device" or run.launches.skipped),
            lambda path, copy: run.context.emit("diverted", path=path, copy=copy),
        ).install()
    run.observer.install()


def _benchmark(run: ScriptRun, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    run.launches.benchmarking = True
    try:
        return original(*args, **kwargs)
    finally:
        run.launches.benchmarking = False


def _report_ending(run: ScriptRun, error: BaseException) -> None:
    failure = run.script.describe(error)
    where = f" at line {failure['line']}" if failure["line"] else ""
    source = run.failed_in.get(error)
    if isinstance(error, SystemExit):
        if not error.code and run.kernels:
            return
        how = (
            f"exited with status {error.code or 0}"
            if isinstance(error.code, int | None)
            else f"exited: {error.code}"
        )
        failure["message"] = (
            f"The script {how}{'' if error.code else ' before it built a kernel'} (sys.exit)."
        )
    if isinstance(error, LimitReached):
        if run.kernels:
            run.context.emit(
                "note", text=f"The script was stopped{where} by the {error}. Its kernels are kept."
            )
            return
        failure["message"] = f"The script built no kernel within the {error}. Is this an endless loop?"
    if isinstance(source, CapturedKernel):
        source.error = failure
        run.update(source, error=failure)
    elif isinstance(source, Recipe):
        run.announce(len(run.kernels), source.name, run.request.default_target, source, {})
        run.context.emit("update", index=len(run.kernels), error=failure)
    elif isinstance(error, AssertionError) and any(
        k.check and k.check["status"] == "fail" for k in run.kernels
    ):
        pass  # The verdict says it better.
    elif run.kernels and run.observer.fake_value_read and not isinstance(error, _ALWAYS_THE_SCRIPTS):
        summary = failure["message"].partition("\n")[0]
        run.context.emit("note", text=f"The script stopped{where} after it read a stubbed value: {summary}")
    else:
        run.context.emit("script_failed", **failure)


def _finish_running(run: ScriptRun, kernel: CapturedKernel) -> None:
    request = run.request
    chosen = request.kernel in (None, kernel.name)
    try:
        if kernel.inputs is None and (request.call or request.reference) and chosen:
            launch_on_generated_inputs(run, kernel)
        if kernel.inputs is None or kernel.error:
            run.update(
                kernel, not_run="" if kernel.error else kernel.not_run or "The script never launches it."
            )
            return
        if request.reference and chosen:
            _check_against_reference(run, kernel, request.reference)
        if request.timing and run.on_device(kernel) and not kernel.prints:
            run.context.progress(f"Timing {kernel.name}")
            run.update(kernel, timing=time_kernel(run, kernel, kernel.inputs))
    except Exception as error:
        kernel.error = run.script.describe(error)
        run.update(kernel, error=kernel.error)


def launch_on_generated_inputs(run: ScriptRun, kernel: CapturedKernel) -> None:
    """Normal floats and zero integers, which are valid as indices too."""
    parameters = kernel.passed_parameters
    if not all(p["shape"] is not None and all(isinstance(n, int) for n in p["shape"]) for p in parameters):
        kernel.not_run = (
            kernel.not_run or "The script never launches it, and its sizes are known only at launch."
        )
        return
    run.make_runnable(kernel)
    if kernel.launcher:
        place = run.backend(kernel).torch_device if run.on_device(kernel) else "cpu"
        dtypes = [tilelang.language.dtype(parameter["dtype"]).as_torch() for parameter in parameters]
        inputs = [
            (torch.randn if dtype.is_floating_point else torch.zeros)(parameter["shape"], device=place).to(
                dtype
            )
            for parameter, dtype in zip(parameters, dtypes, strict=True)
        ]
        run.launches(kernel, *inputs)


def time_kernel(run: ScriptRun, kernel: CapturedKernel, inputs: list[Any]) -> dict[str, Any]:
    """The fields of a `Timing`."""
    launcher, backend, args = kernel.launcher, run.backend(kernel), timing.copies(inputs)
    assert launcher
    moved = sum(tensor.nbytes for tensor in tensors_in((args, launcher(*args))))
    record = timing.measure(lambda: launcher(*args), args, backend.torch_device)
    rates = {"flops": kernel.tiles["flops"], "bytes_moved": None if kernel.tiles["multiplies"] else moved}
    return {**record, **rates, "contended": backend.device_is_shared()}


def _check_against_reference(run: ScriptRun, kernel: CapturedKernel, expression: str) -> None:
    try:
        comparisons = reference.compare(expression, vars(run.script.module), kernel)
    except Exception as error:
        names = ", ".join(parameter["name"] for parameter in kernel.passed_parameters)
        reason = (
            f"The reference failed: {type(error).__name__}: {error}. The kernel's parameters are {names}."
        )
        run.context.emit("bad_reference", reason=reason)
        if kernel.check is None:
            run.update(kernel, check={"reason": reason})
        return
    for comparison in comparisons:
        checks.record(run, kernel, comparison)
