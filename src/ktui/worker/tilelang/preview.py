"""Runs a GPU kernel's maths on the CPU, through TileLang's own C backend."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tilelang import tvm
from tilelang.cache import cached

from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.patching import replaced
from ktui.worker.tilelang.tuning.host_prints import as_printf

FLOP_LIMIT = 2 * 1536**3

_ON_CHIP_SCOPE = re.compile(r'"(?:shared|shared\.dyn|local\.fragment)"')
_CPU_CONFIG = {"tirx.disable_vectorize": True}
_INSTRUMENTS = re.compile(r"debug_print|device_assert")


@contextmanager
def for_cpu(kernel: CapturedKernel) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The kernel with its tiles in plain local memory, and the pass settings that this needs."""
    saved, moved = _ON_CHIP_SCOPE.subn('"local"', tvm.ir.save_json(kernel.func))
    if not moved:
        yield kernel.func, {}
        return
    # That check forbids indexing a local buffer in a parallel loop, which on one thread is fine.
    with replaced(importlib.import_module("tilelang.engine.lower"), "PreLowerSemanticCheck", lambda _: None):
        yield _without_instruments(as_printf(tvm.ir.load_json(saved))), _CPU_CONFIG


def too_large(kernel: CapturedKernel) -> str:
    flops = kernel.tiles["flops"] or 0
    if flops <= FLOP_LIMIT:
        return ""
    return (
        f"The shapes are too large for the CPU preview: {flops / 1e9:,.0f} GFLOP against a limit of "
        f"{FLOP_LIMIT / 1e9:.0f}. Run it at a smaller size."
    )


def compile_preview(kernel: CapturedKernel) -> Any:
    with for_cpu(kernel) as (func, config):
        return cached(
            func=func,
            out_idx=kernel.out_idx or None,
            target="c",
            execution_backend="cython",
            pass_configs=config,
            compile_flags=["-O2"],
        )


def _without_instruments(func: Any) -> Any:
    """Device asserts, and any prints that are left, have no C form and no part in the maths."""

    def drop(stmt: Any) -> Any:
        call = stmt.value
        if isinstance(call, tvm.tirx.Call) and _INSTRUMENTS.search(f"{call.op} {list(call.args)[:1]}"):
            return tvm.tirx.Evaluate(0)
        return None

    return func.with_body(tvm.tirx.stmt_functor.ir_transform(func.body, None, drop, ["tirx.Evaluate"]))


def explain(error: Exception) -> str:
    """The one line of a compiler's output that says what it could not take."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    telling = next((line.partition("error:")[2] for line in lines if "error:" in line), lines[0])
    return telling.strip()[:300]
