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
from ktui.worker.tilelang.plain_c import in_plain_c, transformed, with_narrow_rounding
from ktui.worker.tilelang.tuning.host_prints import as_printf

FLOP_LIMIT = 2 * 1536**3

_ON_CHIP_SCOPE = re.compile(r'"(?:shared|shared\.dyn|local\.fragment)"')
_CPU_CONFIG = {"tirx.disable_vectorize": True}
# C has none of these types, so the preview holds them in fp32.
_NARROW_FLOAT = re.compile(r'"(?:bfloat16|float8_e\dm\d\w*)"')


@contextmanager
def for_cpu(kernel: CapturedKernel) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The kernel with its tiles in plain local memory, and the pass settings that this needs."""
    func = in_plain_c(as_printf(_named_as_their_pointers(kernel.func)))
    saved = tvm.ir.save_json(func)
    if _NARROW_FLOAT.search(saved) and "reinterpret" not in saved:
        saved = _NARROW_FLOAT.sub('"float32"', tvm.ir.save_json(with_narrow_rounding(func)))
    saved, moved = _ON_CHIP_SCOPE.subn('"local"', saved)
    # That check forbids indexing a local buffer in a parallel loop, which on one thread is fine.
    with replaced(importlib.import_module("tilelang.engine.lower"), "PreLowerSemanticCheck", lambda _: None):
        yield tvm.ir.load_json(saved), _CPU_CONFIG if moved else {}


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


def _named_as_their_pointers(func: Any) -> Any:
    """TileLang's C wrapper finds arguments by name, and a view of a parameter renames its pointer."""
    tirx = tvm.tirx
    renamed = {
        old: tirx.decl_buffer(old.shape, old.dtype, old.data.name, old.data, old.strides, old.elem_offset)
        for old in func.buffer_map.values()
        if old.name != old.data.name
    }

    def swap(node: Any) -> Any:
        if (buffer := renamed.get(node.buffer)) is None:
            return None
        is_load = isinstance(node, tirx.BufferLoad)
        return (
            tirx.BufferLoad(buffer, node.indices)
            if is_load
            else tirx.BufferStore(buffer, node.value, node.indices)
        )

    if not renamed:
        return func
    body = transformed(func, swap, "tirx.BufferLoad", "tirx.BufferStore").body
    buffers = {param: renamed.get(buffer, buffer) for param, buffer in func.buffer_map.items()}
    return tirx.PrimFunc(func.params, body, func.ret_type, buffers, func.attrs)


def explain(error: Exception) -> str:
    """The one line of a compiler's output that says what it could not take."""
    if unresolved := re.search(r'Unresolved call .*?name="([^"]+)"', str(error)):
        return f"It has no C form of {unresolved[1]}."
    if thread := re.search(r"references thread index `(\w+)`", str(error)):
        return f"It uses the thread index {thread[1]}, and the preview has no threads."
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    telling = next((line.partition("error:")[2] for line in lines if "error:" in line), lines[0])
    return telling.strip()[:300]
