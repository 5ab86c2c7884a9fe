"""Writes the tile operations that work element by element as loops, as the compiler does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ktui.languages.tilelang.onhost.simulator import ir
from ktui.languages.tilelang.onhost.simulator.ir import UnmodelledError

_COPIES = ("copy", "async_copy", "tma_copy", "ascend_copy")
_ATOMICS = {
    "atomicadd": "atomic_add_elem_op",
    "atomicmax": "atomic_max_elem_op",
    "atomicmin": "atomic_min_elem_op",
}
# These choose how a copy is made, and not what it moves.
_COPY_HINTS = frozenset(
    {
        *("coalesced_width", "disable_tma", "eviction_policy", "parallel_loop_layout", "prefer_instruction"),
        *("barrier", "is_tma_copy", "emit_arrive", "leader_scope_threads", "is_async_copy", "force_cp_async"),
        *("no_implicit_async_commit_wait", "tl.pipeline_mbar_phase_expr"),
        *("l2_cache_ctrl", "unit_flag_ctrl", "dual_dst_ctl", "double"),
    }
)
_VECTOR_UNIT = ir.Call("block_index", (ir.integer(2),), "int32")
"""An Ascend block runs once for each of its two vector units, which take the grid's unused third axis."""

Indices = Sequence[ir.Expr]


def expanded(call: ir.Call, line: int) -> ir.Body:
    args: Any = call.args
    if call.name in _COPIES:
        if unknown := set(call.notes) - _COPY_HINTS:
            raise UnmodelledError(f"a copy with {min(unknown)}")
        sides = _halves(args[0], args[1], call.notes) if call.notes.get("dual_dst_ctl") else args[:2]
        return _copy(line, *sides)
    if call.name == "fill":
        return _each(line, args[0], [args[0]], lambda at: _store(line, _at(args[0], at), args[1]))
    if call.name == "transpose":
        return _each(line, args[0], args, lambda at: _store(line, _at(args[1], _swap(at)), _at(args[0], at)))
    if call.name in _ATOMICS:
        return _atomic(line, _ATOMICS[call.name], *args[:2])
    if call.name in ("im2col", "c2d_im2col"):
        return _im2col(line, *args[:8])
    return (ir.Evaluate(line, call),)


def with_both_vector_units(grid: ir.Grid) -> ir.Grid:
    if not any(call is _VECTOR_UNIT for call in ir.calls(grid.body)):
        return grid
    if not ir.is_one(grid.blocks[2]) or any("atomic" in call.name for call in ir.calls(grid.body)):
        raise UnmodelledError("a dual copy beside atomics or in a grid of three axes")
    stores = [stmt for stmt in ir.statements(grid.body) if isinstance(stmt, ir.Store)]
    written = {stmt.target.buffer.data for stmt in stores if stmt.target.buffer.scope == "global"}
    read = {
        part.buffer.data for part in ir.nodes(*(stmt.value for stmt in stores)) if isinstance(part, ir.Load)
    }
    if written & read:
        # The Cube's work is done once for each vector unit, which is right only if it can be repeated.
        raise UnmodelledError("a dual copy in a kernel that updates a tensor in place")
    return replace(grid, blocks=[*grid.blocks[:2], ir.integer(2)])


def _op(name: str, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    dtype = "int64" if "int64" in (left.dtype, right.dtype) else left.dtype
    return ir.Call(name, (left, right), "bool" if name in ("LT", "GE", "And") else dtype)


def _swap(at: Indices) -> Indices:
    return [*at[:-2], *at[:-3:-1]]


def _sides(region: ir.Region) -> list[ir.Expr]:
    return [extent for extent in region.extents if not ir.is_one(extent)]


def _at(region: ir.Region, at: Indices) -> ir.Load:
    """Axes of length 1 take no part in pairing the two sides of an operation."""
    if len(_sides(region)) != len(at):
        raise UnmodelledError(f"a tile operation whose sides differ in rank, on {region.buffer.name}")
    steps, indices = iter(at), []
    for start, extent in zip(region.indices, region.extents, strict=True):
        # A slice's start is given as the vector of its indices.
        first = start.args[0] if isinstance(start, ir.Call) and start.name == "Ramp" else start
        if ir.is_one(extent):
            indices.append(first)
        elif isinstance(first, ir.Const) and first.value == 0:
            indices.append(next(steps))
        else:
            indices.append(_op("Add", first, next(steps)))
    return ir.Load(region.buffer, tuple(indices), region.buffer.dtype)


def _store(line: int, target: ir.Load, value: ir.Expr) -> ir.Stmt:
    return ir.Store(line, target, ir.Call("Cast", (value,), target.dtype))


def _each(
    line: int, region: ir.Region, touched: Sequence[ir.Expr], body: Callable[[Indices], ir.Stmt]
) -> ir.Body:
    """Where a side is a thread's own memory, every thread does the whole operation by itself."""
    is_parallel = not any(isinstance(one, ir.Region) and one.buffer.is_private for one in touched)
    sides = _sides(region)
    at = [ir.Var("ijklmnop"[axis], side.dtype) for axis, side in enumerate(sides)]
    nest = body(at)
    for var, side in reversed(list(zip(at, sides, strict=True))):
        nest = ir.Loop(line, var, ir.integer(0), side, (nest,), is_parallel)
    if is_parallel and not sides:
        nest = ir.Loop(line, ir.Var("i", "int32"), ir.integer(0), ir.integer(1), (nest,), is_parallel)
    return (nest,)


def _level(region: ir.Region) -> int:
    scope = region.buffer.scope
    return 2 if scope.startswith("local") else int(scope.startswith("shared"))


def _inside(region: ir.Region, at: Indices) -> ir.Expr | None:
    """A copy is clipped to its buffers along the axes that it moves on. Global memory guards itself."""
    if region.buffer.scope == "global":
        return None
    condition = None
    axes = zip(region.indices, region.extents, region.buffer.shape, _at(region, at).indices, strict=True)
    for start, extent, size, index in axes:
        known = [int(one.value) for one in (start, extent, size) if isinstance(one, ir.Const)]
        if ir.is_one(extent) or (len(known) == 3 and 0 <= known[0] <= known[2] - known[1]):
            continue
        fits = _op("And", _op("GE", index, ir.integer(0)), _op("LT", index, size))
        condition = _op("And", condition, fits) if condition else fits
    return condition


def _copy(line: int, source: ir.Region, target: ir.Region) -> ir.Body:
    """It takes its extents from the side in the innermost memory."""

    def move(at: Indices) -> ir.Stmt:
        value: ir.Expr = _at(source, at)
        if readable := _inside(source, at):
            zero = ir.Call("Cast", (ir.integer(0),), value.dtype)
            value = ir.Call("if_then_else", (readable, value, zero), value.dtype)
        store, writable = _store(line, _at(target, at), value), _inside(target, at)
        return ir.If(line, writable, (store,)) if writable else store

    return _each(line, source if _level(source) >= _level(target) else target, [source, target], move)


def _halves(source: ir.Region, target: ir.Region, notes: Any) -> tuple[ir.Region, ir.Region]:
    """Narrows the larger side of a dual copy to the half that belongs to this vector unit."""
    whole, half = (target, source) if notes.get("double") else (source, target)
    axis = -2 if notes["dual_dst_ctl"] == 1 else -1
    indices, extents = list(whole.indices), list(whole.extents)
    extents[axis] = half.extents[axis]
    indices[axis] = _op("Add", indices[axis], _op("Mul", _VECTOR_UNIT, extents[axis]))
    part = ir.Region(whole.buffer, tuple(indices), tuple(extents))
    return (half, part) if notes.get("double") else (part, half)


def _atomic(line: int, name: str, source: ir.Expr, target: ir.Region) -> ir.Body:
    def update(at: Indices) -> ir.Stmt:
        value = _at(source, at if _sides(source) else ()) if isinstance(source, ir.Region) else source
        address = ir.Region(target.buffer, _at(target, at).indices)
        return ir.Evaluate(line, ir.Call(name, (address, value), "handle"))

    if isinstance(source, ir.Region) and source.buffer.is_private:
        raise UnmodelledError("an atomic update of a tile from a thread's own memory")
    return _each(line, target, [], update)


def _im2col(line: int, image: ir.Region, columns: ir.Region, *settings: ir.Expr) -> ir.Body:
    row_step, column_step = settings[:2]
    kernel, stride, dilation, pad = map(ir.constant, settings[2:])
    _, height, width, channels = map(ir.constant, image.buffer.shape)
    down, across = ((size + 2 * pad - dilation * (kernel - 1) - 1) // stride + 1 for size in (height, width))

    def digit(number: ir.Expr, unit: int, count: int | None = None) -> ir.Expr:
        quotient = _op("FloorDiv", number, ir.integer(unit))
        return _op("FloorMod", quotient, ir.integer(count)) if count else quotient

    def place(output: ir.Expr, tap: ir.Expr) -> ir.Expr:
        reach = _op("Add", _op("Mul", output, ir.integer(stride)), _op("Mul", tap, ir.integer(dilation)))
        return _op("Sub", reach, ir.integer(pad))

    def gather(at: Indices) -> ir.Stmt:
        rows, terms = _sides(columns)
        pixel = _op("Add", _op("Mul", row_step, rows), at[0])
        term = _op("Add", _op("Mul", column_step, terms), at[1])
        indices = (
            digit(pixel, down * across),
            place(digit(pixel, across, down), digit(term, kernel * channels)),
            place(digit(pixel, 1, across), digit(term, channels, kernel)),
            digit(term, 1, channels),
        )
        return _store(line, _at(columns, at), ir.Load(image.buffer, indices, image.buffer.dtype))

    return _each(line, columns, [], gather)
