"""Reads from a kernel's IR what an explanation needs: its output tiles and its longest sum."""

import math
from dataclasses import dataclass
from typing import Any

from tilelang import tvm

from ktui.worker.tilelang.tiles import constant

tirx = tvm.tirx

_WRITE = 2
_FRACTION_BITS = {"bfloat16": 7, "float16": 10, "tf32": 10, "float64": 52}
_PIPELINE_ANNOTATIONS = ("num_stages", "tl_pipeline_")


@dataclass(frozen=True)
class Sum:
    dtype: str
    accum: str
    length: int = 1
    step: int = 1


class Anatomy:
    def __init__(self, func: Any) -> None:
        self._func = func
        self._bound: dict[Any, Any] = {}
        self._loops: list[Any] = []
        self._tiles: dict[Any, list[int]] = {}
        self._sums: list[Sum] = []
        self.on_chip: list[tuple[int | str, ...]] = []
        """The shapes of the buffers that it allocates."""
        self._visit(func.body)

    def tile(self, parameter: int) -> list[int] | None:
        """The part of an output that one block writes."""
        buffer = self._func.buffer_map.get(self._func.params[parameter])
        return None if buffer is None else self._tiles.get(buffer.data)

    @property
    def tile_sides(self) -> set[int]:
        return {
            side
            for shape in (*self.on_chip, *self._tiles.values())
            for side in shape
            if isinstance(side, int)
        }

    def reduction(self, input_sizes: set[int], output_dtype: str) -> dict[str, Any]:
        """The fields of a `Reduction`, for the sum that gathers the most error and the coarsest terms.

        Attention sums in fp32 after a product of fp16, and is only as exact as that product.
        """
        found = max(self._sums, key=_rounding, default=Sum(output_dtype, output_dtype))
        padded = (size for size in input_sizes if 0 < abs(size - found.length) < found.step)
        length = found.length if found.length in input_sizes else max(padded, default=found.length)
        return {
            "dtype": min((found.dtype, *(one.dtype for one in self._sums)), key=_fraction_bits),
            "accum": found.accum,
            "length": length,
            "ragged": length != found.length,
        }

    def _visit(self, stmt: Any) -> None:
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
                self._visit(child)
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
            self._sums.append(Sum(dtype, dtypes[2], depth * self._serial_steps(regions[2][0].indices), depth))
        elif "reduce" in name and len(regions) == 2 and "sum" in str(call.args[2]):
            depth = volumes[0] // volumes[1]
            self._sums.append(
                Sum(dtypes[0], dtypes[1], depth * self._serial_steps(regions[1][0].indices), depth)
            )

    def _note_running_sum(self, store: Any) -> None:
        value = store.value.value if isinstance(store.value, tirx.Cast) else store.value
        terms = (value.a, value.b) if isinstance(value, tirx.Add) else ()
        loads = [term.value if isinstance(term, tirx.Cast) else term for term in terms]
        if any(isinstance(load, tirx.BufferLoad) and load.buffer.same_as(store.buffer) for load in loads):
            dtype = str(store.buffer.dtype)
            if "float" in dtype:
                self._sums.append(Sum(dtype, dtype, self._serial_steps(store.indices)))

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
        if buffer.scope() != "global" or buffer.data in self._tiles:
            return
        padded = [*[1] * (len(indices) - len(extents)), *extents]
        tile = []
        for index, extent, size in zip(indices, padded, map(constant, buffer.shape), strict=False):
            side = self._block_stride(index) or (extent if isinstance(extent, int) and extent > 1 else size)
            tile.append(side if isinstance(side, int) else 1)
        self._tiles[buffer.data] = tile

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


def _rounding(found: Sum) -> tuple[float, int]:
    return math.sqrt(found.length - 1) * 2.0 ** -_fraction_bits(found.accum), found.length


def _fraction_bits(dtype: str) -> int:
    return 3 if dtype.startswith("float8") else _FRACTION_BITS.get(dtype, 23)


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
