"""Reads from a kernel's IR what an explanation needs: its output tiles and its longest sum."""

import math
from typing import Any

from tilelang import tvm

from ktui.languages.tilelang.onhost.tiles import constant
from ktui.worker.run.adapter.outline import Anatomy, Sum

tirx = tvm.tirx

_WRITE = 2
_PIPELINE_ANNOTATIONS = ("num_stages", "tl_pipeline_")


def read_anatomy(func: Any) -> Anatomy:
    reader = _Reader()
    reader.visit(func.body)
    buffers = {index: func.buffer_map[var] for index, var in enumerate(func.params) if var in func.buffer_map}
    tiles = {index: reader.tiles[one.data] for index, one in buffers.items() if one.data in reader.tiles}
    return Anatomy(tiles, tuple(reader.on_chip), tuple(reader.sums))


class _Reader:
    def __init__(self) -> None:
        self._bound: dict[Any, Any] = {}
        self._loops: list[Any] = []
        self.tiles: dict[Any, list[int]] = {}
        self.sums: list[Sum] = []
        self.on_chip: list[tuple[int | str, ...]] = []

    def visit(self, stmt: Any) -> None:
        self.on_chip += [tuple(map(constant, buffer.shape)) for buffer in getattr(stmt, "alloc_buffers", ())]
        if isinstance(stmt, tirx.BufferStore):
            self._note_write(stmt.buffer, stmt.indices, [])
            self._note_running_sum(stmt)
        elif isinstance(stmt, tirx.Evaluate) and isinstance(stmt.value, tirx.Call):
            self._note_call(stmt.value)
        elif hasattr(stmt, "var") and hasattr(stmt, "value"):
            self._bound[stmt.var] = tirx.stmt_functor.substitute(stmt.value, self._bound)
        loops = [stmt] if isinstance(stmt, tirx.For) else []
        self._loops += loops
        nested = (getattr(stmt, name, None) for name in ("block", "body", "then_case", "else_case"))
        for child in (*getattr(stmt, "seq", ()), *nested):
            if child is not None:
                self.visit(child)
        del self._loops[len(self._loops) - len(loops) :]

    def _note_call(self, call: Any) -> None:
        name = str(getattr(call.op, "name", ""))
        regions = [
            arg.args
            for arg in call.args
            if str(getattr(getattr(arg, "op", 0), "name", "")).endswith(".region")
        ]
        extents = [[constant(extent) for extent in list(region)[2:]] for region in regions]
        for region, sizes in zip(regions, extents, strict=True):
            if int(region[1]) & _WRITE:
                self._note_write(region[0].buffer, region[0].indices, sizes)
        volumes = [math.prod(size if isinstance(size, int) else 1 for size in sizes) for sizes in extents]
        dtypes = [str(region[0].buffer.dtype) for region in regions]
        if "gemm" in name and len(regions) >= 3:
            depth = math.isqrt(volumes[0] * volumes[1] // volumes[2])
            # Matrix units multiply fp32 as tf32.
            dtype = "tf32" if dtypes[0] == "float32" else dtypes[0]
            self.sums.append(Sum(dtype, dtypes[2], depth * self._serial_steps(regions[2][0].indices), depth))
        elif "reduce" in name and len(regions) == 2 and "sum" in str(call.args[2]):
            depth = volumes[0] // volumes[1]
            self.sums.append(
                Sum(dtypes[0], dtypes[1], depth * self._serial_steps(regions[1][0].indices), depth)
            )

    def _note_running_sum(self, store: Any) -> None:
        value = store.value.value if isinstance(store.value, tirx.Cast) else store.value
        terms = (value.a, value.b) if isinstance(value, tirx.Add) else ()
        loads = [term.value if isinstance(term, tirx.Cast) else term for term in terms]
        if any(isinstance(load, tirx.BufferLoad) and load.buffer.same_as(store.buffer) for load in loads):
            dtype = str(store.buffer.dtype)
            if "float" in dtype:
                self.sums.append(Sum(dtype, dtype, self._serial_steps(store.indices)))

    def _serial_steps(self, indices: Any) -> int:
        """How often the enclosing loops come back to the same element."""
        used: set[Any] = set()
        for index in indices:
            tirx.stmt_functor.post_order_visit(tirx.stmt_functor.substitute(index, self._bound), used.add)
        ordered = (tirx.ForKind.SERIAL, tirx.ForKind.UNROLLED)
        return math.prod(
            self._extent(loop) for loop in self._loops if loop.kind in ordered and loop.loop_var not in used
        )

    def _extent(self, loop: Any) -> int:
        """In the last block, since a causal loop is longest there."""
        last = {other.loop_var: other.extent - 1 for other in self._loops if _is_block_loop(other)}
        return max(1, self._evaluate(loop.extent, last) or 1)

    def _note_write(self, buffer: Any, indices: Any, extents: list[int | str]) -> None:
        if buffer.scope() != "global" or buffer.data in self.tiles:
            return
        padded = [*[1] * (len(indices) - len(extents)), *extents]
        tile = []
        for index, extent, size in zip(indices, padded, map(constant, buffer.shape), strict=False):
            side = self._block_stride(index) or (extent if isinstance(extent, int) and extent > 1 else size)
            tile.append(side if isinstance(side, int) else 1)
        self.tiles[buffer.data] = tile

    def _block_stride(self, index: Any) -> int:
        """How far an index moves from one block to the next, or 0."""
        zero = {loop.loop_var: tirx.const(0, loop.loop_var.dtype) for loop in self._loops}
        strides = []
        for loop in filter(_is_block_loop, self._loops):
            one = zero | {loop.loop_var: tirx.const(1, loop.loop_var.dtype)}
            bound = tirx.stmt_functor.substitute(index, self._bound)
            moved = tirx.stmt_functor.substitute(bound, one) - tirx.stmt_functor.substitute(bound, zero)
            strides.append(abs(self._evaluate(moved, {}) or 0))
        return min(filter(None, strides), default=0)

    def _evaluate(self, expr: Any, values: dict[Any, Any]) -> int | None:
        if not isinstance(expr, int):
            expr = tirx.stmt_functor.substitute(tirx.stmt_functor.substitute(expr, self._bound), values)
        value = constant(expr)
        return value if isinstance(value, int) else None


def _is_block_loop(loop: Any) -> bool:
    return loop.thread_binding is not None and "threadIdx" not in str(loop.thread_binding.thread_tag)


def without_pipelining(func: Any) -> Any | None:
    """The same function with plain loops, or `None` if none is pipelined."""
    changed = False

    def plain(loop: Any) -> Any:
        nonlocal changed
        kept = {
            key: value
            for key, value in loop.annotations.items()
            if not str(key).startswith(_PIPELINE_ANNOTATIONS)
        }
        if len(kept) == len(loop.annotations):
            return None
        changed = True
        return tirx.For(
            loop.loop_var, loop.min, loop.extent, loop.kind, loop.body, loop.thread_binding, kept, loop.step
        )

    body = tirx.stmt_functor.ir_transform(func.body, None, plain, ["tirx.For"])
    return func.with_body(body) if changed else None
