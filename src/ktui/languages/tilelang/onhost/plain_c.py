"""Rewrites what TileLang's C backend cannot take, or would compute too precisely, as plain statements."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from tilelang import tvm

from ktui.languages.tilelang.onhost.tiles import op_name

tirx = tvm.tirx

_LAYOUT_ANNOTATIONS = ("layout_map", "parallel_loop_layout")
# With no C form, and no part in the maths on one thread.
_DROPPED = re.compile(r"debug_print|device_assert|tvm_storage_sync")
# TileLang's C backend lowers only some of these, and none in half precision.
_C_LIBRARY = re.compile(
    r"(?:tirx|tl)\._*(a?(?:sin|cos|tan)h?|atan2|exp(?:2|10)?|log(?:2|10|1p)?|sqrt|pow|erf|fabs|fmod|floor|ceil"
    r"|round|trunc|nearbyint|hypot|copysign)(?:_of_int)?"
)
_NEEDS_FP32 = ("tirx.rsqrt", "tirx.sigmoid")
_SCANS = {"tl.tileop.cumsum": tirx.Add, "tl.tileop.cummax": tirx.Max}
_REDUCTIONS = {
    "sum": (tirx.Add, 0.0),
    "abssum": (tirx.Add, 0.0),
    "max": (tirx.Max, -math.inf),
    "absmax": (tirx.Max, 0.0),
    "min": (tirx.Min, math.inf),
}
# Of the types that C lacks: the bits of the fraction, and the exponent of the smallest normal number.
_FORMATS = {
    "bfloat16": (7, -126),
    "float8_e4m3": (3, -6),
    "float8_e4m3fn": (3, -6),
    "float8_e4m3fnuz": (3, -7),
    "float8_e5m2": (2, -14),
    "float8_e5m2fnuz": (2, -15),
}
_WRITES = 2


class _Region:
    def __init__(self, call: Any) -> None:
        load, access, *self.extents = call.args
        self.buffer, self._start = load.buffer, list(load.indices)
        self.is_written = bool(int(access) & _WRITES)

    def load(self, at: Sequence[Any]) -> Any:
        return tirx.BufferLoad(self.buffer, self._indices(at))

    def store(self, at: Sequence[Any], value: Any) -> Any:
        return tirx.BufferStore(self.buffer, _cast(self.buffer.dtype, value), self._indices(at))

    def each(self, body: Callable[[list[Any]], Any]) -> Any:
        at = [tirx.Var(f"at{axis}", "int32") for axis in range(len(self.extents))]
        nest = body(at)
        for var, extent in reversed(list(zip(at, self.extents, strict=True))):
            nest = tirx.For(var, 0, _cast("int32", extent), tirx.ForKind.SERIAL, nest)
        return nest

    def _indices(self, at: Sequence[Any]) -> list[Any]:
        """Leading dimensions of one element may be left out."""
        offsets = [*[0] * len(self._start), *at][-len(self._start) :]
        return [start + offset for start, offset in zip(self._start, offsets, strict=True)]


def in_plain_c(func: Any) -> Any:
    def rewrite(node: Any) -> Any:
        return _statement(node.value) if isinstance(node, tirx.Evaluate) else _maths(node)

    return transformed(_without_layouts(func), rewrite, "tirx.Evaluate", "tirx.Call")


def _without_layouts(func: Any) -> Any:
    """A layout spreads a tile over threads. On the preview's one thread, their shares would overlap."""

    def rewrite(node: Any) -> Any:
        kept = {key: value for key, value in node.annotations.items() if key not in _LAYOUT_ANNOTATIONS}
        if len(kept) == len(node.annotations):
            return None
        if isinstance(node, tirx.For):
            return tirx.For(
                node.loop_var, node.min, node.extent, node.kind, node.body, node.thread_binding, kept
            )
        parts = (node.iter_vars, node.reads, node.writes, node.name_hint, node.body, node.init)
        return tirx.SBlock(*parts, node.alloc_buffers, node.match_buffers, kept)

    return transformed(func, rewrite, "tirx.SBlock", "tirx.For")


def with_narrow_rounding(func: Any) -> Any:
    """Rounds whatever becomes bf16 or fp8, so that the function can hold those values in fp32."""

    def rewrite(node: Any) -> Any:
        if isinstance(node, tirx.Cast):
            return _rounded(node.value, node.dtype)
        if isinstance(node, tirx.BufferStore):
            is_exact = isinstance(node.value, tirx.BufferLoad | tirx.Cast)
            value = None if is_exact else _rounded(node.value, node.buffer.dtype)
            return None if value is None else tirx.BufferStore(node.buffer, value, node.indices)
        regions = _regions(node.value)
        if op_name(node.value).endswith(".copy") and len({str(one.buffer.dtype) for one in regions}) == 1:
            return None
        # Global memory is rounded as it is handed back.
        after = [
            _round_in_place(region)
            for region in regions
            if region.is_written
            and str(region.buffer.dtype) in _FORMATS
            and region.buffer.scope() != "global"
        ]
        return tirx.SeqStmt([node, *after]) if after else None

    return transformed(func, rewrite, "tirx.Evaluate", "tirx.Cast", "tirx.BufferStore")


def transformed(func: Any, rewrite: Callable[[Any], Any], *kinds: str) -> Any:
    """`rewrite` returns a replacement for a node, or `None` to keep it."""
    return func.with_body(tirx.stmt_functor.ir_transform(func.body, None, rewrite, list(kinds)))


def _regions(call: Any) -> list[_Region]:
    return [_Region(arg) for arg in getattr(call, "args", ()) if op_name(arg).endswith(".region")]


def _cast(dtype: Any, value: Any) -> Any:
    return value if str(value.dtype) == str(dtype) else tirx.Cast(dtype, value)


def _statement(call: Any) -> Any:
    if isinstance(call, tirx.Call) and _DROPPED.search(f"{call.op} {list(call.args)[:1]}"):
        return tirx.Evaluate(0)
    name, regions = op_name(call), _regions(call)
    if name in _SCANS and len(regions) == 2:
        return _scan(_SCANS[name], regions[0], regions[1], int(call.args[2]), bool(call.args[3]))
    if name == "tl.tileop.reduce" and len(regions) == 2:
        (source, result), kind = regions, call.args[2].value
        widens = source.buffer.dtype != result.buffer.dtype and "float" in str(result.buffer.dtype)
        if widens and kind in _REDUCTIONS:
            return _reduce(kind, source, result, int(call.args[3]), bool(call.args[4]))
    return None


def _scan(combine: Any, source: _Region, result: _Region, axis: int, reverse: bool) -> Any:
    def step(at: list[Any]) -> Any:
        def moved(position: Any) -> list[Any]:
            return [*at[:axis], source.extents[axis] - 1 - position if reverse else position, *at[axis + 1 :]]

        here = moved(at[axis])
        value = _cast(result.buffer.dtype, source.load(here))
        later = result.store(here, combine(result.load(moved(at[axis] - 1)), value))
        return tirx.IfThenElse(at[axis] > 0, later, result.store(here, value))

    return source.each(step)


def _reduce(kind: str, source: _Region, result: _Region, axis: int, clear: bool) -> Any:
    (combine, start), dtype = _REDUCTIONS[kind], result.buffer.dtype
    kept_axis = [0] if len(result.extents) == len(source.extents) else []

    def step(at: list[Any]) -> Any:
        into, value = [*at[:axis], *kept_axis, *at[axis + 1 :]], _cast(dtype, source.load(at))
        return result.store(into, combine(result.load(into), tirx.abs(value) if "abs" in kind else value))

    cleared = result.each(lambda at: result.store(at, tirx.const(start, "float32")))
    return tirx.SeqStmt([cleared, source.each(step)]) if clear else source.each(step)


def _maths(call: Any) -> Any:
    function = _C_LIBRARY.fullmatch(name := op_name(call))
    is_held_as_float = str(call.dtype) in ("float16", "float32", *_FORMATS)
    if not (is_held_as_float and (function or name in _NEEDS_FP32)):
        return None
    args = [_cast("float32", arg) for arg in call.args]
    wide = _libm(f"{function[1]}f", *args) if function else tirx.Call("float32", call.op, args)
    return _cast(call.dtype, wide)


def _libm(function: str, *args: Any, returns: str = "float32") -> Any:
    return tirx.call_pure_extern(returns, function, *args)


def _rounded(value: Any, dtype: Any) -> Any:
    """To the nearest value of `dtype`, with ties to even. `None` for a type that C has."""
    if str(dtype) not in _FORMATS:
        return None
    (bits, lowest), wide = _FORMATS[str(dtype)], _cast("float32", value)
    last_place = tirx.Max(_libm("ilogbf", wide, returns="int32"), tirx.const(lowest, "int32")) - bits
    return tirx.Cast(dtype, _libm("ldexpf", _libm("rintf", _libm("ldexpf", wide, -last_place)), last_place))


def _round_in_place(region: _Region) -> Any:
    return region.each(lambda at: region.store(at, _rounded(region.load(at), region.buffer.dtype)))
