"""Checks a kernel against a function or expression that the user names."""

import importlib
import inspect
import re
import runpy
from typing import Any

import torch

from ktui.worker.tilelang.extension import Comparison
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.timing import copies

_IN_MODULE = re.compile(r"(?P<module>[^\s()\[\]]+):(?P<name>\w+)")
_TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 2e-2, torch.float32: 1e-3, torch.float64: 1e-7}
_FP8_TOLERANCE = 0.125


def expected_outputs(
    reference: str, namespace: dict[str, Any], kernel: CapturedKernel, args: list[Any]
) -> list[Any]:
    """`reference` is `FILE.py:NAME`, `MODULE:NAME`, or an expression over the script and the parameters."""
    parameters = kernel.passed_parameters
    if (match := _IN_MODULE.fullmatch(reference)) and match["module"] != "lambda":
        module = match["module"]
        names = runpy.run_path(module) if module.endswith(".py") else vars(importlib.import_module(module))
        value = names[match["name"]]
    else:
        named = {parameter["name"]: arg for parameter, arg in zip(parameters, args, strict=False)}
        value = eval(reference, {"torch": torch, "F": torch.nn.functional, **namespace, **named})
    if callable(value):
        inputs = [arg for parameter, arg in zip(parameters, args, strict=False) if not parameter["output"]]
        value = value(*(inputs if _accepts(value, inputs) else args))
    return list(value) if isinstance(value, list | tuple) else [value]


def compare(reference: str, namespace: dict[str, Any], kernel: CapturedKernel) -> list[Comparison]:
    assert kernel.inputs is not None and kernel.launcher is not None
    expected = expected_outputs(reference, namespace, kernel, copies(kernel.inputs))
    args = copies(kernel.inputs)
    outputs = kernel.outputs(args, kernel.launcher(*args))
    # A product of half-precision inputs is no more exact for being stored in fp32.
    floats = [t for t in (*args, *outputs) if isinstance(t, torch.Tensor) and t.is_floating_point()]
    loosest = max((_TOLERANCES.get(tensor.dtype, _FP8_TOLERANCE) for tensor in floats), default=0.0)
    comparisons = []
    for actual, wanted in zip(outputs, map(torch.as_tensor, expected), strict=False):
        tolerance = loosest if actual.is_floating_point() else 0.0
        passed = actual.shape == wanted.shape and torch.allclose(
            actual.double(), wanted.to(actual.device).double(), tolerance, tolerance, equal_nan=True
        )
        comparisons.append(Comparison(actual, wanted, tolerance, tolerance, bool(passed)))
    return comparisons


def _accepts(function: Any, args: list[Any]) -> bool:
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        return False
    except ValueError:  # A built-in with no signature.
        pass
    return True
