"""Checks a kernel against a function or expression that the user names."""

import importlib
import inspect
import re
import runpy
from collections.abc import Callable
from typing import Any

import torch

from ktui.model.run_events import BadReference
from ktui.worker.run.adapter.kernel import HostKernel
from ktui.worker.run.adapter.outline import HostParameter
from ktui.worker.run.checks.ledger import Outcome
from ktui.worker.run.launching import problem_of
from ktui.worker.run.provenance.origins import Output, Source, origin_of, tensors_in
from ktui.worker.run.replaying import outputs_of
from ktui.worker.run.script_run import ScriptRun
from ktui.worker.run.tensors.comparing import CheckedPair, chosen_tolerance, measure
from ktui.worker.run.tensors.snapshots import copies

_IN_MODULE = re.compile(r"(?P<module>[^\s()\[\]]+):(?P<name>\w+)")


def reference_call(
    reference: str, namespace: dict[str, Any], kernel: HostKernel, args: list[Any]
) -> Callable[[], Any]:
    """`reference` is `FILE.py:NAME`, `MODULE:NAME`, or an expression over the script and the parameters."""
    pairs = list(zip(kernel.passed_parameters, args, strict=False))
    if (match := _IN_MODULE.fullmatch(reference)) and match["module"] != "lambda":
        module, reference = match["module"], match["name"]
        loaded = runpy.run_path(module) if module.endswith(".py") else vars(importlib.import_module(module))
        names = {reference: loaded[reference]}
    else:
        names = {
            "torch": torch,
            "F": torch.nn.functional,
            **namespace,
            **{one.name: arg for one, arg in pairs},
        }
    pairs = [pair for pair in pairs if pair[0].shape is not None or not kernel.takes_sizes]
    inputs = [arg for parameter, arg in pairs if not parameter.output]
    with_updated = [arg for parameter, arg in pairs if _is_input(parameter)]

    def call() -> Any:
        value = eval(reference, names)
        if callable(value):
            return value(*next((given for given in (inputs, with_updated) if _accepts(value, given)), args))
        return value

    return call


def expected_outputs(
    reference: str, namespace: dict[str, Any], kernel: HostKernel, args: list[Any]
) -> list[Any]:
    value = reference_call(reference, namespace, kernel, args)()
    return list(value) if isinstance(value, list | tuple) else [value]


def check(run: ScriptRun, kernel: HostKernel, reference: str) -> None:
    """On launches of its own, with the inputs of the script's."""
    ledger, launches = run.judge.ledger, run.varied_inputs.of(kernel)
    if not launches:
        ledger.left_out(kernel.index, f"--reference was skipped: {kernel.no_inputs.rstrip('.')}")
    if not all(_check_launch(run, kernel, reference, inputs) for inputs in launches):
        return
    if not ledger.has_any_pass(kernel.index):
        return
    if kernel in run.varied_inputs.incomplete:
        ledger.left_out(kernel.index, f"--reference saw only {len(launches)} of its different inputs")
    if all(_is_uniform(kernel, inputs) for inputs in launches):
        ledger.left_out(kernel.index, "each input holds one value throughout, which hides most mistakes")


def _check_launch(run: ScriptRun, kernel: HostKernel, reference: str, inputs: list[Any]) -> bool:
    """Returns whether the reference could be computed."""
    ledger = run.judge.ledger
    try:
        with torch._C._EnableTorchFunction():
            expected = expected_outputs(reference, vars(run.script.module), kernel, copies(inputs))
        origins = list(map(origin_of, expected))
        expected = [None if value is None else torch.as_tensor(value) for value in expected]
        if len(expected) > len(kernel.output_indices):
            raise ValueError(
                f"it gives {len(expected)} values, and the kernel has {len(kernel.output_indices)}"
            )
    except Exception as error:
        names = ", ".join(parameter.name for parameter in kernel.passed_parameters)
        reason = (
            f"The reference failed: {type(error).__name__}: {error}. The kernel's parameters are {names}."
        )
        run.context.emit(BadReference(reason))
        ledger.left_out(kernel.index, reason)
        return False
    read = [arg for arg, one in zip(inputs, kernel.passed_parameters, strict=True) if one.read]
    for (index, actual), wanted, origin in zip(
        outputs_of(run, kernel, inputs).items(), expected, origins, strict=False
    ):
        name = kernel.parameters[index].name
        if wanted is None:
            continue
        output = Output(kernel.index, name, kernel.function, problem_of(inputs))
        if origin.made_up:
            ledger.left_out(
                kernel.index, "--reference was skipped, since it is too large for the CPU preview"
            )
        elif any(source.function == kernel.function for source in origin.outputs) or _is_void(wanted):
            ledger.hint(kernel.index, "the reference is the kernel's own output, or holds no number")
        else:
            _compare(run, kernel, output, actual, wanted, list(tensors_in(read)))
    return True


def _compare(
    run: ScriptRun, kernel: HostKernel, output: Output, actual: Any, wanted: Any, inputs: list[Any]
) -> None:
    ledger = run.judge.ledger
    if actual.shape != wanted.shape:
        reason = f"The shapes differ: {tuple(actual.shape)} and {tuple(wanted.shape)}."
        ledger.failed(output, Outcome(None, reason=reason), is_final=True)
        return
    rtol, atol = chosen_tolerance(actual, wanted, inputs, uses_tensor_cores=kernel.outline.multiplies)
    found = measure(actual, wanted, rtol, atol)
    finding = Outcome(None, found.mismatches, found.elements, found.max_abs_error, rtol, atol)
    if found.mismatches:
        ledger.failed(output, finding, is_final=True)
    else:
        ledger.passed(Source(output), finding)
    run.checked(
        output.kernel, CheckedPair(actual, wanted, rtol, atol, not found.mismatches, found.mismatches)
    )


def _is_uniform(kernel: HostKernel, inputs: list[Any]) -> bool:
    read = tensors_in([arg for arg, one in zip(inputs, kernel.passed_parameters, strict=True) if one.read])
    varying = [tensor for tensor in read if tensor.numel() > 1]
    return bool(varying) and all(bool((one == one[(0,) * one.dim()]).all()) for one in varying)


def _is_void(tensor: Any) -> bool:
    """A reference of NaN alone would agree with an output that was never written."""
    return tensor.is_floating_point() and tensor.numel() > 0 and bool(tensor.float().isnan().all())


def _is_input(parameter: HostParameter) -> bool:
    return not parameter.output or (parameter.read and not parameter.summed)


def _accepts(function: Any, args: list[Any]) -> bool:
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        return False
    except ValueError:  # A built-in with no signature.
        pass
    return True
