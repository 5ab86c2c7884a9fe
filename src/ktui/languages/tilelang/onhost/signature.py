"""Checks a launch's arguments as TileLang's launcher does on a device, for launches that never reach it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from tilelang import tvm
from tilelang.engine.lower import extrac_params

from ktui.languages.tilelang.onhost.program import TileProgram
from ktui.languages.tilelang.onhost.tiles import constant

tirx = tvm.tirx

# What the launcher takes besides the type itself. See TileLang's `tvm_ffi_binder.cc`.
_ALSO_ACCEPTED = {
    "float8_e4m3": ("float8_e4m3fn", "float8_e4m3fnuz"),
    "float8_e5m2": ("float8_e5m2fnuz",),
    "bool": ("int8", "uint8"),
}


class Signature:
    """A kernel's parameters, bound to the arguments of one launch."""

    def __init__(self, program: TileProgram, args: Sequence[Any]) -> None:
        self._program = program
        self._args = args
        self._passed = [var for index, var in enumerate(program.func.params) if index not in program.out_idx]
        self._sizes: dict[Any, Any] = {}
        for var, arg in zip(self._passed, args, strict=False):
            buffer = program.func.buffer_map.get(var)
            if buffer is None:
                self._bind([var], [arg])
            elif isinstance(arg, torch.Tensor):
                self._bind(buffer.shape, _logical_shape(buffer, arg))
                self._bind(buffer.strides, () if _is_packed(buffer) else arg.stride())

    def check(self, name: str) -> None:
        """Raises what the launch would raise on a device."""
        if len(self._args) != len(self._passed):
            raise ValueError(
                f"Kernel expected {len(self._passed)} inputs, but {len(self._args)} are provided."
            )
        for var, arg in zip(self._passed, self._args, strict=True):
            buffer = self._program.func.buffer_map.get(var)
            if buffer is not None and isinstance(arg, torch.Tensor) and (fault := self._fault(buffer, arg)):
                raise RuntimeError(f"kernel {name} input {buffer.name} {fault}")

    def check_assumptions(self) -> None:
        """Raises, as the launcher does, for a `T.assume` that the sizes and scalars alone make false."""
        conditions = []

        def note(node: Any) -> bool:
            call = node.value if isinstance(node, tirx.Evaluate) else None
            if isinstance(call, tirx.Call) and getattr(call.op, "name", "") == "tirx.assume":
                conditions.append(call.args[0])
            return isinstance(node, tirx.Stmt) and not _may_skip_its_body(node)

        tirx.stmt_functor.pre_order_visit(self._program.func.body, note)
        for condition in conditions:
            if self._value(condition) == 0:
                raise RuntimeError(f"Assume: {condition}")

    def grids(self, only_certain: bool = False) -> list[list[int | str]]:
        """Returns the grid of each device function, or `only_certain` ones, which no host code may skip."""
        grids: list[dict[str, int | str]] = []

        def note(node: Any) -> bool:
            if isinstance(node, tirx.For) and node.thread_binding is not None:
                tag, extent = str(node.thread_binding.thread_tag), node.extent
            elif isinstance(node, tirx.AttrStmt) and node.attr_key == "thread_extent":
                tag, extent = str(node.node.thread_tag), node.value
            else:
                return isinstance(node, tirx.Stmt) and not (only_certain and _may_skip_its_body(node))
            if tag.startswith("blockIdx"):
                if not grids or tag in grids[-1]:
                    grids.append({})
                grids[-1][tag] = self._value(extent)
            return tag.startswith("blockIdx")

        tirx.stmt_functor.pre_order_visit(self._program.func.body, note)
        return [[grid.get(f"blockIdx.{axis}", 1) for axis in "xyz"] for grid in grids]

    def outputs(self, place: Callable[[Any], str]) -> list[Any]:
        """Zeros of the shapes that the launch would return. `place` is asked for the device of each."""
        func, made = self._program.func, []
        for index in self._program.out_idx:
            buffer, dtype = func.buffer_map[func.params[index]], extrac_params(func)[index].torch_dtype()
            shape = [size if isinstance(size, int) else 1 for size in map(self._value, buffer.shape)]
            if _is_packed(buffer):
                shape[-1] = shape[-1] * _bits(buffer) // (8 * dtype.itemsize)
            shaped = torch.empty(shape, dtype=dtype, device="meta")
            zeros = torch.zeros(shaped.nbytes, dtype=torch.uint8, device=place(shaped))
            made.append(zeros.new_empty(0, dtype=dtype).set_(zeros.untyped_storage(), 0, shape))
        return made

    def _bind(self, symbols: Sequence[Any], values: Sequence[Any]) -> None:
        for symbol, value in zip(symbols, values, strict=False):
            is_size = isinstance(symbol, tirx.Var) and isinstance(value, int) and "int" in str(symbol.dtype)
            if is_size and 0 <= value < 2 ** (tvm.DataType(str(symbol.dtype)).bits - 1):
                self._sizes.setdefault(symbol, tirx.const(value, symbol.dtype))

    def _value(self, expression: Any) -> int | str:
        if isinstance(expression, int | tirx.IntImm):
            return int(expression)
        return constant(tirx.stmt_functor.substitute(expression, self._sizes))

    def _fault(self, buffer: Any, arg: Any) -> str:
        wanted, given = str(buffer.dtype), str(arg.dtype).removeprefix("torch.")
        if arg.dim() != len(buffer.shape):
            return f"ndim expected {len(buffer.shape)}, but got {arg.dim()}"
        accepted = (wanted, *_ALSO_ACCEPTED.get(wanted, ()), "float32" if "tfloat32" in wanted else wanted)
        if not _is_packed(buffer) and given not in accepted:
            return f"dtype expected {wanted}, but got {given}"
        for axis, (size, actual) in enumerate(zip(buffer.shape, _logical_shape(buffer, arg), strict=True)):
            if isinstance(expected := self._value(size), int) and expected != actual:
                return f"shape[{axis}] expected {expected}, but got {actual}"
        if _is_packed(buffer) or not arg.numel():
            return ""
        strides = list(map(self._value, buffer.strides)) or torch.empty(arg.shape, device="meta").stride()
        for axis, (expected, actual) in enumerate(zip(strides, arg.stride(), strict=True)):
            if isinstance(expected, int) and expected not in (0, actual) and arg.shape[axis] != 1:
                return f"strides[{axis}] expected {expected}, but got {actual}"
        return ""


def _may_skip_its_body(stmt: Any) -> bool:
    is_serial = isinstance(stmt, tirx.For) and stmt.thread_binding is None
    return is_serial or isinstance(stmt, tirx.IfThenElse | tirx.While)


def _bits(buffer: Any) -> int:
    dtype = tvm.DataType(str(buffer.dtype))
    return int(dtype.bits * dtype.lanes)


def _is_packed(buffer: Any) -> bool:
    return _bits(buffer) < 8 and str(buffer.dtype) != "bool"


def _logical_shape(buffer: Any, arg: Any) -> list[int]:
    shape = list(arg.shape)
    if _is_packed(buffer) and shape:
        shape[-1] *= 8 // _bits(buffer)
    return shape
