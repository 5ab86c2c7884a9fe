"""Holds a device's outputs against the simulator's, and finds the compiler's feature that parts them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ktui.model.simulation import Agreement
from ktui.worker.run.adapter.kernel import CannotRunError, HostKernel, SimulatedOutput
from ktui.worker.run.correctness.fault_search import on_host, place_of
from ktui.worker.run.correctness.print_log import output_appended_to
from ktui.worker.run.device import timing
from ktui.worker.run.script_run import ScriptRun
from ktui.worker.run.tensors.closeness import are_close
from ktui.worker.run.tensors.snapshots import copies

_LAUNCHES = 3
"""A race does not show every time."""
_LAUNCH_SECONDS = 10.0


class _DeviceLostError(Exception):
    """A launch faulted or never ended, and nothing more can run in this process."""


def agreement_of(run: ScriptRun, kernel: HostKernel, toggles: bool) -> Agreement | None:
    """Returns `None` unless its compiled code ran. With `toggles`, a difference is followed up."""
    is_compiled = run.on_device(kernel) or kernel.target.runtime == "c"
    if not (is_compiled and kernel.launched) or kernel.error:
        return None
    if kernel.inputs is None:
        return Agreement(not_compared=kernel.no_inputs)
    try:
        expected = kernel.simulated_outputs(
            [on_host(arg, has_values=True) for arg in kernel.inputs], place_of
        )
        found = _compare(run, kernel, kernel.inputs, expected)
    except (CannotRunError, _DeviceLostError) as reason:
        return Agreement(not_compared=str(reason))
    if not found.elements:
        return Agreement(not_compared="The blocks that were simulated write nothing.")
    return (
        _with_toggles(run, kernel, kernel.inputs, expected, found) if toggles and found.difference else found
    )


def _with_toggles(
    run: ScriptRun,
    kernel: HostKernel,
    inputs: Sequence[Any],
    expected: Sequence[SimulatedOutput],
    found: Agreement,
) -> Agreement:
    for change, variant in kernel.with_features_toggled().items():
        run.context.progress(f"Trying {kernel.name} with {change}")
        run.builds.make_runnable(variant)
        if variant.launcher is None or _is_same_code(kernel, variant):
            continue
        try:
            differs = _compare(run, variant, inputs, expected).difference
        except _DeviceLostError:
            return replace(found, tried=(*found.tried, f"{change} (which failed, so no more were tried)"))
        if differs:
            found = replace(found, tried=(*found.tried, change))
        else:
            found = replace(found, cures=(*found.cures, change))
    return found


def _is_same_code(kernel: HostKernel, variant: HostKernel) -> bool:
    def options(one: HostKernel) -> Any:
        return (unit := one.source_unit()) and (unit.options, unit.compiler)

    return kernel.source == variant.source and options(kernel) == options(variant)


def _compare(
    run: ScriptRun, kernel: HostKernel, inputs: Sequence[Any], expected: Sequence[SimulatedOutput]
) -> Agreement:
    for _ in range(_LAUNCHES):
        outputs = _device_outputs(run, kernel, inputs)
        each = [_agreement(one, outputs[one.name]) for one in expected if one.name in outputs]
        if difference := next((one.difference for one in each if one.difference), ""):
            break
    return Agreement(sum(one.elements for one in each), sum(one.equal for one in each), difference)


def _device_outputs(run: ScriptRun, kernel: HostKernel, inputs: Sequence[Any]) -> dict[str, Any]:
    assert kernel.launcher
    try:
        with output_appended_to(os.devnull):
            args = copies(inputs)
            returned = kernel.launcher(*args)
            has_ended = not run.on_device(kernel) or timing.finishes(run.device_of(kernel), _LAUNCH_SECONDS)
    except Exception as error:
        raise _DeviceLostError(f"Launching it again failed: {run.script.headline(error)}") from error
    if not has_ended:
        raise _DeviceLostError(f"Launched by itself, it did not end in {_LAUNCH_SECONDS:g} s.")
    return dict(kernel.named_outputs(args, returned))


def _agreement(expected: SimulatedOutput, output: Any) -> Agreement:
    dtype = expected.values.dtype
    simulated = _known_values(expected.values, expected.known)
    measured = _known_values(output.detach().cpu(), expected.known)
    is_float = simulated.dtype == np.float64
    equal = (simulated == measured) | (np.isnan(simulated) & np.isnan(measured))
    wrong = ~(are_close(simulated, measured, torch.finfo(dtype).eps) if is_float else equal)
    found = Agreement(equal.size, int(equal.sum()))
    if not wrong.any():
        return found
    first = wrong.argmax()
    element = f"{expected.name}{expected.known.nonzero()[first].tolist()}"
    values = f"{measured[first].item():.6g}, and {simulated[first].item():.6g} in the simulator"
    return replace(found, difference=f"{element} is {values}. {wrong.sum():,} of {wrong.size:,} differ.")


def _known_values(tensor: Any, known: Any) -> Any:
    """Floats come as float64. Packed ones, which torch cannot convert, come as their bytes."""
    if "float4" in str(tensor.dtype):
        tensor = tensor.view(torch.uint8)
    if not tensor.is_floating_point():
        return tensor.numpy()[known.numpy()]
    as_integers = tensor.view(getattr(torch, f"int{8 * tensor.element_size()}"))
    return as_integers[known].view(tensor.dtype).double().numpy()
