"""Lowers a small kernel in a spare runner, so that the user's own lowers sooner.

A fresh fork spends a third of a lowering on page faults, and on TileLang's caches of its own macros.
"""

import linecache
from collections.abc import Callable
from typing import Any

import tilelang.language as T
from tilelang import tvm

from ktui.languages.tilelang.onhost import compilers, lowering, tiles
from ktui.languages.tilelang.onhost.program import TileProgram
from ktui.languages.tilelang.onhost.runtimes import dialects_of
from ktui.languages.tilelang.onhost.tracing import PassTracer
from ktui.model.request import TargetSpec
from ktui.worker.run.adapter.compilation import Compilation
from ktui.worker.run.patching import replaced
from ktui.worker.run.reuse import surroundings

_SIZE, _TILE, _STEP = 256, 64, 32


def warm_up(target: TargetSpec, is_interrupted: Callable[[], bool]) -> None:
    """Raises if it is interrupted, or if the target cannot take the kernel."""

    def run_pass(one: Any, module: Any) -> Any:
        # Only between passes: an exception that crosses TVM's own frames takes a second for its backtrace.
        if compilation.running_pass is None and is_interrupted():
            raise InterruptedError
        return call(one, module)

    # A target that takes only a dialect of its own would refuse this kernel, and slowly.
    if any(dialect.exclusive for dialect in dialects_of(target.name)):
        target = TargetSpec("cpu", "c")
    call, compilation, program = tvm.transform.Pass.__call__, Compilation(), TileProgram(_gemm())
    compilation.wants_ir = True
    with replaced(tvm.transform.Pass, "__call__", run_pass):
        lowering.lower(program, target, PassTracer(compilation, tiles.outline(program, target.runtime)))
    # Every generated source names this header of a megabyte. Its own includes are remembered by its text.
    if not is_interrupted() and (unit := compilers.source_unit("#include <cuda.h>", program, target)):
        surroundings.own_headers(unit.text, unit.options, unit.libraries)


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
