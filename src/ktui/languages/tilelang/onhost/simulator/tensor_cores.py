"""Matrix instructions, with the layouts that the PTX ISA and AMD's CDNA manuals give their registers."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ktui.languages.tilelang.onhost.simulator import access, barriers, ir
from ktui.languages.tilelang.onhost.simulator.access import Address
from ktui.languages.tilelang.onhost.simulator.clocks import WARPS_IN_GROUP, Agent
from ktui.languages.tilelang.onhost.simulator.copy_engines import by_thread, by_warp, bytes_at, swizzled
from ktui.languages.tilelang.onhost.simulator.evaluate import evaluate, pointer_of, values_of
from ktui.languages.tilelang.onhost.simulator.ir import UnmodelledError
from ktui.languages.tilelang.onhost.simulator.memory import Pointer, along
from ktui.languages.tilelang.onhost.simulator.numbers import (
    Value,
    as_tf32,
    element_type,
    matrix_product,
    split_type,
    widened,
)
from ktui.languages.tilelang.onhost.simulator.state import Lanes, Operation

_PTX_TYPES = {
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "tf32": "float32",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    **{name: name for name in ("int8", "uint8", "int32", "float16", "bfloat16", "float32")},
}
_SWIZZLE_BITS = {0: 0, 1: 3, 2: 2, 3: 1}
"""By a descriptor's mode: none, or rows of 128, 64 or 32 bytes."""
_GROUP = 32 * WARPS_IN_GROUP


@dataclass(frozen=True)
class _Descriptor:
    start: Pointer
    swizzle_bits: int
    leading: int
    stride: int
    """Like `leading`, it is in bytes."""
    line: int


def _settings(call: ir.Call, shape: ir.Expr, types: tuple[ir.Expr, ...]) -> tuple[list[int], list[str]]:
    names = [ir.constant(one) for one in types]
    if unknown := [name for name in names if name not in _PTX_TYPES]:
        raise UnmodelledError(f"{call.name} on {unknown[0]}")
    return [int(side) for side in re.findall(r"\d+", ir.constant(shape))], [
        _PTX_TYPES[name] for name in names
    ]


def _registers(lanes: Lanes, args: tuple[ir.Expr, ...], dtype: str, count: int, scale: int = 1) -> Address:
    """`args` are a pointer and an offset, which counts elements in runs of `scale`."""
    first = evaluate(lanes, args[1]) * scale
    return access.at(pointer_of(lanes, args[0]), first + along(-1, count, lanes.rank), dtype)


def _left_operand(lanes: Lanes, registers: Value) -> Value:
    """Returns each warp's 16 rows. A register holds neighbours in K; the next one is 8 rows down."""
    packed = 4 // registers.itemsize
    parts = by_warp(lanes, registers, 8, 4, registers.shape[-1] // (2 * packed), 2, packed)
    return parts.transpose(0, 1, 5, 2, 4, 3, 6).reshape(*parts.shape[:2], 16, -1)


def _accumulate(lanes: Lanes, address: Address, left: Value, right: Value, keeps: Value = np.True_) -> None:
    """An accumulator has 4 registers for every 8 columns: two neighbours, and the two 8 rows down."""
    dtype, tiles = element_type(address.pointer.dtype), right.shape[-1] // 8
    start = np.zeros((), dtype)
    if keeps.any():
        held = by_warp(lanes, np.where(keeps, access.load(lanes, address), start), 8, 4, tiles, 2, 2)
        start = held.transpose(0, 1, 5, 2, 4, 3, 6).reshape(*held.shape[:2], 16, -1)
    if left.dtype == np.float32:
        left, right = as_tf32(left), as_tf32(right)
    sums = matrix_product(left, right, start, dtype, left.shape[-1])
    parts = sums.reshape(*sums.shape[:2], 2, 8, tiles, 4, 2).transpose(0, 1, 3, 5, 4, 2, 6)
    access.store(lanes, address, by_thread(lanes, parts))


def _mma(lanes: Lanes, call: ir.Call) -> None:
    args = call.args
    (rows, columns, depth), types = _settings(call, args[0], args[3:6])
    if (rows, columns) != (16, 8) or (ir.constant(args[1]), ir.constant(args[2])) != ("row", "col"):
        raise UnmodelledError(f"the instruction mma.{ir.constant(args[0])}")
    left = _left_operand(lanes, access.load(lanes, _registers(lanes, args[6:8], types[0], depth // 2)))
    registers = access.load(lanes, _registers(lanes, args[8:10], types[1], depth // 4))
    packed = 4 // registers.itemsize
    parts = by_warp(lanes, registers, 8, 4, depth // (4 * packed), packed)
    right = parts.transpose(0, 1, 4, 3, 5, 2).reshape(*parts.shape[:2], depth, 8)
    _accumulate(lanes, _registers(lanes, args[10:12], types[2], 4), left, right)


def _initialise_descriptor(lanes: Lanes, call: ir.Call) -> None:
    mode, leading, stride = map(ir.constant, call.args[2:5])
    descriptor = _Descriptor(
        pointer_of(lanes, call.args[1]), _SWIZZLE_BITS[mode], 16 * leading, 16 * stride, lanes.line
    )
    pointer_of(lanes, call.args[0]).storage.descriptor = descriptor


def _advance_descriptor(lanes: Lanes, call: ir.Call) -> None:
    holder = pointer_of(lanes, call.args[0]).storage
    start = holder.descriptor.start
    moved = replace(start, offset=start.offset + 8 * evaluate(lanes, call.args[1]))
    holder.descriptor = replace(holder.descriptor, start=moved)


def _from_shared(
    lanes: Lanes,
    args: tuple[ir.Expr, ...],
    dtype: str,
    sides: tuple[int, int],
    is_k_major: bool,
    is_left: bool,
) -> Value:
    """Returns a warpgroup's operand in a row, by M or N and then by K, with an equal share in each thread."""
    descriptor, size = pointer_of(lanes, args[0]).storage.descriptor, element_type(dtype).itemsize
    share = -(-sides[0] * sides[1] // _GROUP)
    order = (lanes.threads % _GROUP * share + along(-1, share, lanes.rank)) % (sides[0] * sides[1])
    row, term = np.divmod(order, sides[1])
    width = 16 << descriptor.swizzle_bits
    inner, outer = (term * size, row) if is_k_major else (row * size, term)
    across, down = descriptor.leading, descriptor.stride
    if not is_k_major and not descriptor.swizzle_bits:
        across, down = down, across
    within = inner % width + inner // width * across + outer % 8 * width + outer // 8 * down
    address = descriptor.start.offset // 8 + 16 * evaluate(lanes, args[1]) + within
    place = bytes_at(descriptor.start, swizzled(address, descriptor.swizzle_bits), dtype)
    lanes.line = descriptor.line
    return access.load(lanes, place, agent=Agent("product", for_all_warps=not is_left))


def _wgmma(lanes: Lanes, call: ir.Call) -> None:
    if lanes.threads.size % _GROUP or lanes.threads.item(0) % _GROUP:
        barriers.all_warps(lanes)
        raise UnmodelledError("a wgmma whose warps run apart")
    from_registers = call.name.endswith("rs")
    args: Any = (call.args[0], None, *call.args[1:]) if from_registers else call.args
    (_, columns, depth), types = _settings(call, args[0], args[3:6])
    left = (
        None
        if from_registers
        else _from_shared(lanes, args[6:8], types[0], (64, depth), ir.constant(args[1]), True)
    )
    right = _from_shared(lanes, args[8:10], types[1], (columns, depth), ir.constant(args[2]), False)
    if call.notes.get("addresses_only"):
        return
    keeps, *signs = values_of(lanes, args[12:15])
    if any(sign != 1 for sign in signs):
        raise UnmodelledError("a wgmma that negates an operand")
    if left is None:
        left = _left_operand(lanes, access.load(lanes, _registers(lanes, args[6:8], types[0], depth // 2)))
    else:
        left = by_warp(lanes, left, 16, depth)
    right = right.reshape(len(right), lanes.threads.size // _GROUP, -1)[..., : columns * depth]
    right = right.reshape(*right.shape[:2], columns, depth).swapaxes(2, 3).repeat(WARPS_IN_GROUP, 1)
    _accumulate(lanes, _registers(lanes, args[10:12], types[2], columns // 2), left, right, keeps != 0)


def _mfma(lanes: Lanes, call: ir.Call) -> None:
    """Lane l holds row or column l % 16, and of its runs in K or of the result's rows, run l // 16."""
    args = call.args
    if "_16x16x" not in (name := ir.constant(args[0])):
        raise UnmodelledError(f"the instruction mfma_{name}")
    addresses = []
    for position, dtype in zip((6, 8, 10), map(ir.constant, args[3:6]), strict=True):
        width = split_type(dtype)[1]
        addresses.append(_registers(lanes, args[position : position + 2], dtype, width, width))
    first, second, held = (access.load(lanes, address) for address in addresses)

    def matrix(registers: Value) -> Value:
        parts = by_warp(lanes, registers, 4, 16, registers.shape[-1])
        return parts.swapaxes(3, 4).reshape(*parts.shape[:2], -1, 16)

    left = widened(matrix(first)).swapaxes(2, 3)
    sums = matrix_product(left, matrix(second), matrix(held), held.dtype, left.shape[-1])
    access.store(
        lanes, addresses[2], by_thread(lanes, sums.reshape(*sums.shape[:2], 4, 4, 16).swapaxes(3, 4))
    )


LOWERED_OPERATIONS: dict[str, Operation] = {
    "ptx_mma": _mma,
    "ptx_wgmma_ss": _wgmma,
    "ptx_wgmma_rs": _wgmma,
    "initialize_wgmma_descriptor": _initialise_descriptor,
    "increase_descriptor_offset": _advance_descriptor,
    "tvm_mfma": _mfma,
}
