"""Launches a kernel again, with outputs that ktui allocates and so can poison."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from ktui.worker.run.snapshots import copies, poison
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.signature import Signature

if TYPE_CHECKING:
    from ktui.worker.tilelang.run import ScriptRun


def taking_outputs(kernel: CapturedKernel) -> CapturedKernel:
    """An unbuilt copy that is passed its outputs instead of allocating them."""
    func = kernel.func
    if func.attrs and "tilelang_out_idx" in func.attrs:
        func = func.without_attr("tilelang_out_idx")
    reset: dict[str, Any] = {"index": None, "launcher": None, "binary": None, "error": None, "not_run": ""}
    return dataclasses.replace(kernel, func=func, out_idx=[], extras={}, **reset)


def runnable(run: "ScriptRun", kernel: CapturedKernel) -> CapturedKernel:
    """Raises `ValueError` with the reason why it cannot run."""
    built = taking_outputs(kernel)
    run.make_runnable(built)
    if built.launcher is None:
        raise ValueError(built.error["message"] if built.error else built.not_run)
    return built


def outputs_of(
    run: "ScriptRun", kernel: CapturedKernel, inputs: Sequence[Any], poisoned: Collection[int] = ()
) -> dict[int, Any]:
    """By parameter. ktui allocates them, since recycled device memory may still hold a right result."""
    built = runnable(run, kernel) if kernel.out_idx else kernel
    device = run.backend(kernel).torch_device if run.on_device(kernel) else "cpu"
    args = all_arguments(kernel, inputs, device, poisoned)
    assert built.launcher
    built.launcher(*args)
    return {index: args[index] for index in kernel.output_indices}


def all_arguments(
    kernel: CapturedKernel,
    inputs: Sequence[Any],
    device: str,
    poisoned: Collection[int] = (),
    value: float = math.nan,
) -> list[Any]:
    """One for each parameter, for the kernel's `runnable`. `poisoned` names passed outputs to fill too."""
    passed = iter(copies(inputs))
    fresh = dict(zip(kernel.out_idx, Signature(kernel, inputs).outputs(lambda _: device), strict=True))
    args = [fresh[index] if index in fresh else next(passed) for index in range(len(kernel.func.params))]
    for index in {*fresh, *poisoned}:
        poison(args[index], value)
    return args
