"""Lowers a small kernel in a spare runner, so that the user's own lowers sooner.

A fresh fork spends a third of a lowering on page faults, and on TileLang's caches of its own macros.
"""

import linecache
from collections.abc import Callable
from typing import Any

import tilelang.language as T
from tilelang import tvm

from ktui.worker.run.patching import replaced
from ktui.worker.tilelang import lowering, tiles
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.request import TargetSpec
from ktui.worker.tilelang.tracing import PassTracer

_SIZE, _TILE, _STEP = 256, 64, 32


def rehearse(target: str | dict[str, str], interrupted: Callable[[], bool]) -> None:
    """Raises if it is interrupted, or if the target cannot take the kernel."""

    def run_pass(one: Any, module: Any) -> Any:
        # Only between passes: an exception that crosses TVM's own frames takes a second for its backtrace.
        if tracer.running is None and interrupted():
            raise InterruptedError
        return call(one, module)

    call = tvm.transform.Pass.__call__
    func = _gemm()
    found = tiles.describe(func, [])
    kernel = CapturedKernel(None, "rehearsal", func, [], TargetSpec("", target), {}, [], tiles=found)
    tracer = PassTracer(lambda *_, **__: None, found["file"], snapshots=True)
    with replaced(tvm.transform.Pass, "__call__", run_pass):
        lowering.lower(kernel, tracer)


def _gemm() -> Any:
    # TileLang reads the function's text, and this module has no file.
    linecache.getlines(_gemm.__code__.co_filename, globals())
    matrix: Any = T.Tensor((_SIZE, _SIZE), "float16")

    @T.prim_func  # type: ignore[untyped-decorator]
    def gemm(a: matrix, b: matrix, c: matrix) -> None:
        with T.Kernel(_SIZE // _TILE, _SIZE // _TILE, threads=128) as (column, row):
            a_tile = T.alloc_shared((_TILE, _STEP), "float16")
            b_tile = T.alloc_shared((_STEP, _TILE), "float16")
            sums = T.alloc_fragment((_TILE, _TILE), "float32")
            T.clear(sums)
            for k in T.Pipelined(_SIZE // _STEP, num_stages=2):
                T.copy(a[row * _TILE, k * _STEP], a_tile)
                T.copy(b[k * _STEP, column * _TILE], b_tile)
                T.gemm(a_tile, b_tile, sums)
            T.copy(sums, c[row * _TILE, column * _TILE])

    return gemm
