"""Launches a kernel again, with outputs that ktui allocates and so can poison."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from ktui.worker.run.adapter.kernel import HostKernel
from ktui.worker.run.script_run import ScriptRun
from ktui.worker.run.tensors.snapshots import copies, poison


def outputs_of(
    run: ScriptRun,
    kernel: HostKernel,
    inputs: Sequence[Any],
    poisoned: Collection[int] = (),
    value: float = math.nan,
) -> dict[int, Any]:
    """Returns them by parameter. ktui allocates them, since recycled memory may still hold a right result."""
    launcher = run.builds.runnable(kernel) if kernel.returned else kernel.launcher
    assert launcher
    args = all_arguments(kernel, inputs, run.device_of(kernel), poisoned, value)
    launcher(*args)
    return {index: args[index] for index in kernel.output_indices}


def all_arguments(
    kernel: HostKernel,
    inputs: Sequence[Any],
    device: str,
    poisoned: Collection[int] = (),
    value: float = math.nan,
) -> list[Any]:
    """Returns one for each parameter, for `Builds.runnable`. `poisoned` names passed outputs to fill too."""
    passed = iter(copies(inputs))
    fresh = dict(zip(kernel.returned, kernel.new_outputs(inputs, lambda _: device), strict=True))
    args = [fresh[index] if index in fresh else next(passed) for index in range(len(kernel.parameters))]
    for index in {*fresh, *poisoned}:
        poison(args[index], value)
    return args
