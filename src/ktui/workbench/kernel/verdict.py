"""The one rule for what may be green, and for what a command exits with.

The host reports what each kernel's checks found. Whether that is a pass also depends on the whole build.
"""

from dataclasses import replace

from ktui.model.errors import SubjectError, UnavailableError
from ktui.model.kernel import Build, Failure, Kernel
from ktui.workbench.kernel.planning import launch_limits


def settled(build: Build) -> Build:
    """Every build passes through here before anything shows it, whether it is live or was saved."""
    kernels = tuple(map(_with_refusal, build.kernels))
    reasons = [f"{name} failed" for name in dict.fromkeys(kernel.name for kernel in kernels if kernel.error)]
    if build.error:
        reasons.append(
            f"the script failed at line {build.error.line}" if build.error.line else "the script failed"
        )
    if build.stopped:
        reasons.append("the script was stopped before its end")
    return replace(build, kernels=tuple(_demoted(kernel, reasons) for kernel in kernels))


def exit_status(build: Build) -> int:
    if build.failed:
        return SubjectError.exit_status
    return UnavailableError.exit_status if build.incomplete else 0


def _with_refusal(kernel: Kernel) -> Kernel:
    """The host refuses such a kernel itself, but a file from an earlier ktui may hold one."""
    used = kernel.resources
    limits = launch_limits(kernel.target).less(used.reserved_bytes)
    refusal = limits.refusal(used.memory_bytes, used.threads, grid=used.grid)
    if kernel.error or kernel.timing or not refusal:
        return kernel
    return replace(kernel, error=Failure(refusal, kernel.file, kernel.line))


def _demoted(kernel: Kernel, reasons: list[str]) -> Kernel:
    check = kernel.check
    if not reasons or check.status not in ("pass", "partial"):
        return kernel
    left_out = tuple(dict.fromkeys((*check.left_out, *reasons)))
    return replace(kernel, check=replace(check, status="partial", left_out=left_out))
