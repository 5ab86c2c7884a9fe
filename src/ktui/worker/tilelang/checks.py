"""Turns the script's own comparisons into verdicts."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy
import tilelang.utils.tensor
import torch

from ktui.worker.tilelang.extension import Comparison
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.patching import wrap
from ktui.worker.tilelang.provenance import origin_of, tensors_in

if TYPE_CHECKING:
    from ktui.worker.tilelang.run import ScriptRun

_CHUNK_ELEMENTS = 2**24
_Tolerances = tuple[float, float] | None


def watch_checks(run: "ScriptRun") -> None:
    # Each with its default rtol and atol; `None` where they depend on the dtype.
    for owner, name, defaults in (
        (torch.testing, "assert_close", None),
        (torch.testing, "assert_allclose", (1e-4, 1e-5)),
        (torch, "allclose", (1e-5, 1e-8)),
        (torch.Tensor, "allclose", (1e-5, 1e-8)),
        (numpy, "allclose", (1e-5, 1e-8)),
        (numpy.testing, "assert_allclose", (1e-7, 0.0)),
        (tilelang.utils.tensor, "torch_assert_close", (1e-2, 1e-3)),
    ):
        wrap(owner, name, functools.partial(_check, run, defaults), also_in="tilelang")


def _check(
    run: "ScriptRun", defaults: _Tolerances, original: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    if run.paused:
        return original(*args, **kwargs)
    with run.own_time():
        operands = [*args, *(v for k, v in kwargs.items() if k not in ("rtol", "atol"))][:2]
        origin = origin_of(tensors_in(operands))
        if origin.fake or len(operands) < 2:
            return True if origin.fake else original(*args, **kwargs)
        given = dict(zip(("rtol", "atol"), args[2:], strict=False)) | kwargs
        failure: AssertionError | None = None
        try:
            result = original(*args, **kwargs)
        except AssertionError as error:
            failure, result = error, False
        pairs = list(_pairs(*operands))
        for actual, expected in pairs:
            left, right = origin_of(tensors_in(actual)), origin_of(tensors_in(expected))
            for index in (left.kernels | right.kernels) - left.upstream - right.upstream:
                ours, theirs = map(
                    _as_tensor, (actual, expected) if index in left.kernels else (expected, actual)
                )
                rtol, atol = defaults or torch.testing._comparison.default_tolerances(ours, theirs)
                rtol, atol = (
                    d if given.get(k) is None else float(given[k])
                    for k, d in (("rtol", rtol), ("atol", atol))
                )
                passed = result is None or bool(result)
                if not passed and len(pairs) > 1:
                    passed = measure(ours, theirs, rtol, atol).get("mismatches") == 0
                record(
                    run, run.kernels[index], Comparison(ours, theirs, rtol, atol, passed), str(failure or "")
                )
        if failure:
            raise failure
        return result


def record(run: "ScriptRun", kernel: CapturedKernel, comparison: Comparison, message: str = "") -> None:
    """The first failure stands. Among passes, the largest error does."""
    if kernel.check and kernel.check["status"] == "fail":
        return
    check = measure(comparison.actual, comparison.expected, comparison.rtol, comparison.atol)
    check |= {
        "status": "pass" if comparison.passed else "fail",
        "rtol": comparison.rtol,
        "atol": comparison.atol,
    }
    check["line"] = run.script.current_line(inspect.currentframe())
    if not comparison.passed and not check.get("mismatches"):
        check["reason"] = message.strip().partition("\n")[0] or check.get("reason", "")
    if not (
        kernel.check
        and comparison.passed
        and kernel.check.get("max_abs_error", 0) > check.get("max_abs_error", 0)
    ):
        kernel.check = check
        run.update(kernel, check=check)
    for extension in run.extensions:
        extension.checked(kernel, comparison)


def measure(actual: Any, expected: Any, rtol: float, atol: float) -> dict[str, Any]:
    """Counts mismatches where the tensors are, a chunk at a time."""
    try:
        actual, expected = torch.broadcast_tensors(actual.detach(), expected.detach().to(actual.device))
    except RuntimeError:
        return {"reason": f"The shapes differ: {tuple(actual.shape)} and {tuple(expected.shape)}."}
    wide = torch.float32 if actual.is_floating_point() and actual.dtype != torch.float64 else torch.float64
    mismatches, worst = 0, 0.0
    for ours, theirs in zip(*(t.reshape(-1).split(_CHUNK_ELEMENTS) for t in (actual, expected)), strict=True):
        if ours.numel():
            ours, theirs = ours.to(wide), theirs.to(wide)
            mismatches += int((~torch.isclose(ours, theirs, rtol, atol, equal_nan=True)).sum())
            errors = (ours - theirs).abs().nan_to_num(nan=torch.inf, posinf=torch.inf)
            worst = max(
                worst, float(errors.masked_fill((ours == theirs) | (ours.isnan() & theirs.isnan()), 0).max())
            )
    return {"mismatches": mismatches, "elements": actual.numel(), "max_abs_error": worst}


def _pairs(actual: Any, expected: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(actual, dict) and isinstance(expected, dict):
        actual, expected = list(actual.values()), [expected.get(key) for key in actual]
    if isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=False):
            yield from _pairs(*pair)
    elif actual is not None and expected is not None:
        yield actual, expected


def _as_tensor(value: Any) -> Any:
    return value if isinstance(value, torch.Tensor) else torch.tensor(numpy.asarray(value))
