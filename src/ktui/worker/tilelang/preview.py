"""Runs a GPU kernel's maths on the CPU, through TileLang's own C backend."""

import functools
import importlib
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from tilelang import tvm
from tilelang.cache import cached
from tilelang.engine.lower import extrac_params

from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.patching import replaced
from ktui.worker.tilelang.tuning.host_prints import as_printf

FLOP_LIMIT = 2 * 1536**3

_ON_CHIP_SCOPE = re.compile(r'"(?:shared|shared\.dyn|local\.fragment)"')
_CPU_CONFIG = {"tirx.disable_vectorize": True}
# With no C form, and no part in the maths on one thread.
_DROPPED = re.compile(r"debug_print|device_assert|tvm_storage_sync")
# C has none of these types, so the preview holds them in fp32.
_NARROW_FLOAT = re.compile(r'"(?:bfloat16|float8_e\dm\d\w*)"')
# TileLang's C backend lowers only some of these, and none in half precision.
_C_LIBRARY = re.compile(
    r"(?:tirx|tl)\._*(a?(?:sin|cos|tan)h?|atan2|exp(?:2|10)?|log(?:2|10|1p)?|sqrt|pow|erf|fabs|fmod|floor|ceil"
    r"|round|trunc|nearbyint|hypot|copysign)(?:_of_int)?"
)
_NEEDS_FP32 = ("tirx.rsqrt", "tirx.sigmoid")


@contextmanager
def for_cpu(kernel: CapturedKernel) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The kernel with its tiles in plain local memory, and the pass settings that this needs."""
    saved, moved = _ON_CHIP_SCOPE.subn('"local"', tvm.ir.save_json(kernel.func))
    if "reinterpret" not in saved:
        saved = _NARROW_FLOAT.sub('"float32"', saved)
    func = as_printf(tvm.ir.load_json(saved))
    body = tvm.tirx.stmt_functor.ir_transform(func.body, None, _in_plain_c, ["tirx.Evaluate", "tirx.Call"])
    # That check forbids indexing a local buffer in a parallel loop, which on one thread is fine.
    with replaced(importlib.import_module("tilelang.engine.lower"), "PreLowerSemanticCheck", lambda _: None):
        yield func.with_body(body), _CPU_CONFIG if moved else {}


def too_large(kernel: CapturedKernel) -> str:
    flops = kernel.tiles["flops"] or 0
    if flops <= FLOP_LIMIT:
        return ""
    return (
        f"The shapes are too large for the CPU preview: {flops / 1e9:,.0f} GFLOP against a limit of "
        f"{FLOP_LIMIT / 1e9:.0f}. Run it at a smaller size."
    )


def compile_preview(kernel: CapturedKernel) -> Callable[..., Any]:
    # TileLang puts the compiler's words into its error only if they were captured.
    capturing = functools.partial(subprocess.run, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with for_cpu(kernel) as (func, config), replaced(subprocess, "run", capturing):
        compiled = cached(
            func=func,
            out_idx=kernel.out_idx or None,
            target="c",
            execution_backend="cython",
            pass_configs=config,
            compile_flags=["-O2"],
        )
    returned_types = [extrac_params(kernel.func)[index].torch_dtype() for index in kernel.out_idx]
    held_types = [param.torch_dtype() for i, param in enumerate(compiled.params) if i not in kernel.out_idx]

    def launch(*args: Any) -> Any:
        held = [_widened(arg, dtype) for arg, dtype in zip(args, held_types, strict=False)]
        returned = compiled(*held, *args[len(held) :])
        for arg, copy, parameter in zip(args, held, kernel.passed_parameters, strict=False):
            if parameter["output"] and copy is not arg:
                arg.data.copy_(copy)
        if len(returned_types) == 1:
            return returned.to(returned_types[0])
        return returned and [tensor.to(dtype) for tensor, dtype in zip(returned, returned_types, strict=True)]

    return launch


def _widened(arg: Any, held_as: Any) -> Any:
    is_narrow = isinstance(arg, torch.Tensor) and re.match(r"torch\.(?:bfloat16|float8)", str(arg.dtype))
    return arg.detach().float() if is_narrow and held_as == torch.float32 else arg


def _in_plain_c(node: Any) -> Any:
    """A replacement for a statement or a call, or `None` to keep it."""
    tirx = tvm.tirx
    if isinstance(node, tirx.Evaluate):
        call = node.value
        return (
            tirx.Evaluate(0)
            if isinstance(call, tirx.Call) and _DROPPED.search(f"{call.op} {list(call.args)[:1]}")
            else None
        )
    name = str(getattr(node.op, "name", ""))
    function = _C_LIBRARY.fullmatch(name)
    if str(node.dtype) not in ("float16", "float32") or not (function or name in _NEEDS_FP32):
        return None
    args = [tirx.Cast("float32", arg) for arg in node.args]
    wide = (
        tirx.call_pure_extern("float32", f"{function[1]}f", *args)
        if function
        else tirx.Call("float32", node.op, args)
    )
    return tirx.Cast(node.dtype, wide)


def explain(error: Exception) -> str:
    """The one line of a compiler's output that says what it could not take."""
    if unresolved := re.search(r'Unresolved call .*?name="([^"]+)"', str(error)):
        return f"It has no C form of {unresolved[1]}."
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    telling = next((line.partition("error:")[2] for line in lines if "error:" in line), lines[0])
    return telling.strip()[:300]
