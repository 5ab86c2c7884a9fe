"""Builds a kernel for the `cpu` target, through TileLang's own C backend."""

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

from ktui.languages.tilelang.onhost.host_prints import as_printf
from ktui.languages.tilelang.onhost.plain_c import in_plain_c, transformed, with_narrow_rounding
from ktui.languages.tilelang.onhost.program import TileProgram
from ktui.worker.run.patching import replaced

_ON_CHIP_SCOPE = re.compile(r'"(?:shared|shared\.dyn|local\.fragment)"')
# The C backend's vector types lack `min`, `max` and the comparisons.
_CPU_CONFIG = {"tirx.disable_vectorize": True}
# C has none of these types, so the preview holds them in fp32.
_NARROW_FLOAT = re.compile(r'"(?:bfloat16|float8_e\dm\d\w*)"')


@contextmanager
def for_cpu(func: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The kernel with its tiles in plain local memory, and the pass settings that this needs."""
    func = in_plain_c(as_printf(_named_as_their_pointers(func)))
    saved = tvm.ir.save_json(func)
    if _NARROW_FLOAT.search(saved) and "reinterpret" not in saved:
        saved = _NARROW_FLOAT.sub('"float32"', tvm.ir.save_json(with_narrow_rounding(func)))
    saved = _ON_CHIP_SCOPE.sub('"local"', saved)
    # That check forbids indexing a local buffer in a parallel loop, which on one thread is fine.
    with replaced(importlib.import_module("tilelang.engine.lower"), "PreLowerSemanticCheck", lambda _: None):
        yield tvm.ir.load_json(saved), dict(_CPU_CONFIG)


def compile_to_c(program: TileProgram, output_indices: list[int]) -> Callable[[list[Any]], None]:
    # TileLang puts the compiler's words into its error only if they were captured.
    capturing = functools.partial(subprocess.run, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with for_cpu(program.taking_outputs().func) as (func, config), replaced(subprocess, "run", capturing):
        compiled = cached(
            func=func, target="c", execution_backend="cython", pass_configs=config, compile_flags=["-O2"]
        )
    held_types = [param.torch_dtype() for param in compiled.params]

    def run(args: list[Any]) -> None:
        held = _widened(args, held_types)
        compiled(*held)
        for index in output_indices:
            if held[index] is not args[index]:
                args[index].data.copy_(held[index])

    return run


def _widened(args: list[Any], held_types: list[Any]) -> list[Any]:
    """Each storage is widened whole and once, so that strides hold, and arguments that alias still do."""
    storages: dict[tuple[int, Any], Any] = {}

    def widen(arg: Any, held_as: Any) -> Any:
        is_narrow = isinstance(arg, torch.Tensor) and re.match(r"torch\.(?:bfloat16|float8)", str(arg.dtype))
        if not (is_narrow and held_as == torch.float32):
            return arg
        key = arg.untyped_storage().data_ptr(), arg.dtype
        if key not in storages:
            storages[key] = arg.new_empty(0).set_(arg.untyped_storage()).float()
        return storages[key].as_strided(arg.shape, arg.stride(), arg.storage_offset())

    return list(map(widen, args, held_types))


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
        return f"It uses the thread index {thread[1]}, and the cpu target has no threads."
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    telling = next((line.partition("error:")[2] for line in lines if "error:" in line), lines[0])
    return telling.strip()[:300]
