"""Works out where each lane of a memory instruction points, and what a load brings back."""

from typing import NamedTuple

import numpy as np

from ktui.vendors.amd.assembly.accesses import Shape, access_width
from ktui.vendors.amd.assembly.emulator import operations as ops
from ktui.vendors.amd.assembly.emulator.step import Step
from ktui.vendors.amd.assembly.emulator.values import ZERO, Data, Value, constant, unknown
from ktui.vendors.amd.isa import Instruction
from ktui.vendors.amd.isa.registers import M0

_ADDS_LANE_BIT = 23


class Address(NamedTuple):
    low: Value
    high: Value = ZERO
    in_range: Data = True
    """False in the lanes that a buffer's size rules out."""


def address_reads(instruction: Instruction, shape: Shape, reads: int) -> int:
    """The registers among `reads` that the address depends on."""
    others = 0
    for operand in instruction.operands:
        if not any(operand is data for data in shape.data):
            others |= operand.bits
    for operand in shape.data:
        reads &= ~operand.bits
    # Equal operands are one object, so the address may be among the data.
    repeated = [operand.bits for operand in shape.data if instruction.operands.count(operand) > 1]
    return reads | others | sum(set(repeated))


def address_of(step: Step, instruction: Instruction, shape: Shape) -> Address:
    name = instruction.name
    if shape.space == "lds" and not name.startswith("flat_"):
        return Address(_lds_address(step, instruction, shape))
    if "buffer" in name:
        return _buffer_address(step, instruction, shape)
    return Address(*_flat_address(step, instruction, shape.width))


def _lane(step: Step) -> Value:
    return Value(step.state.waves.lanes[None, :], "lane")


def _offset(instruction: Instruction) -> ops.Pair:
    for name in ("offset", "inst_offset"):
        text = instruction.modifiers.get(name, "0")
        if instruction.modifier(name, -1) != instruction.modifier(name, 0) and name in instruction.modifiers:
            return unknown(f"has the offset {text}, which has no value"), ZERO
    offset = instruction.modifier("offset") + instruction.modifier("inst_offset")
    return constant(offset), constant(offset >> 32)


def _lds_address(step: Step, instruction: Instruction, shape: Shape) -> Value:
    name, operands = instruction.name, instruction.operands
    if not shape.copies:
        for modifier, text in instruction.modifiers.items():
            if modifier.startswith("offset") and not text[:1].isdigit():
                return unknown(f"has the offset {text}, which has no value")
        if "addtid" not in name:
            return step.read(operands[step.code.decoded.effects[step.index].results])
        return ops.add(ops.field(step.state.read(M0), 0, 16), ops.multiply(_lane(step), constant(4)))
    if "_async_" in name:
        base = step.read(operands[shape.kind == "load"])
    else:
        pitch = constant(4 if shape.width <= 4 else 16)
        base = ops.add(step.state.read(M0), ops.multiply(_lane(step), pitch))
    return ops.add(base, _offset(instruction)[0])


def _flat_address(step: Step, instruction: Instruction, width: int) -> ops.Pair:
    operands, name = instruction.operands, instruction.name
    skipped = 1 if "_async_to_lds" in name else step.code.decoded.effects[step.index].results
    base = operands[-1] if operands[-1].kind == "register" and not operands[-1].is_vector else None
    if "addtid" in name:
        offset: Value | None = ops.multiply(_lane(step), constant(4))
    else:
        offset = step.read(operands[skipped]) if base else None
    if base is None or offset is None:
        address = step.read_pair(operands[skipped])
    else:
        if "scale_offset" in instruction.modifiers:
            offset = ops.multiply(offset, constant(width))
        address = ops.add_wide(step.read_pair(base), ops.widen(offset, step.code.arch.is_gfx125x))
    return ops.add_wide(address, _offset(instruction)) if instruction.modifiers else address


def _buffer_address(step: Step, instruction: Instruction, shape: Shape) -> Address:
    modifiers, operands = instruction.modifiers, instruction.operands
    position = next(n for n, operand in enumerate(operands) if operand.size == 4 and not operand.is_vector)
    lanes, resource, scalar = operands[position - 1 : position + 2]
    words = [step.read(resource, word) for word in range(4)]
    if step.code.arch.is_gfx125x:
        high, stride = ops.field(words[1], 0, 25), ops.field(words[3], 12, 14)
        size = ops.bit_or(ops.shift_right(words[1], constant(25)), ops.shift_left(words[2], constant(7)))
        is_small = words[2].data is not None and not np.any(words[2].data >> 25)
    else:
        high, stride, size, is_small = ops.field(words[1], 0, 16), ops.field(words[1], 16, 14), words[2], True
        if words[1].data is not None and np.any(words[1].data >> 31):
            return Address(unknown("goes through a swizzled buffer, which ktui does not emulate"))
    indexed = "idxen" in modifiers
    offset = _offset(instruction)[0]
    if "offen" in modifiers:
        offset = ops.add(step.read(lanes, int(indexed)), offset)
    index = step.read(lanes) if indexed else ZERO
    if (
        words[3].data is not None
        and np.all(words[3].data >> _ADDS_LANE_BIT & 1)
        and step.code.arch.major < 12
    ):
        index = ops.add(index, _lane(step))
    address = ops.add_wide(ops.add_wide((words[0], high), (step.read(scalar), ZERO)), (offset, ZERO))
    if index is not ZERO:
        address = ops.PAIRS["mad_u64_u32"]((index, ZERO), (stride, ZERO), address)
    position_in_buffer = index if indexed else offset
    checkable = is_small and size.data is not None and position_in_buffer.data is not None
    is_raw = stride.data is not None and not np.any(stride.data)
    in_range = position_in_buffer.data < size.data if checkable and indexed != is_raw else True
    return Address(*address, in_range)


def _scalar_address(step: Step, instruction: Instruction) -> ops.Pair:
    _, base, *offsets = instruction.operands
    address = ops.add_wide(step.read_pair(base), _offset(instruction))
    for operand in offsets:
        address = ops.add_wide(address, (step.read(operand), step.read(operand, 1)))
    return address


def load(step: Step, instruction: Instruction) -> None:
    """Arguments and the dispatch packet are known. Anything else is the kernel's data."""
    name, target = instruction.name, instruction.operands[0]
    address: int | None = None
    if name.startswith(("s_load", "global_load", "flat_load")):
        low, high = (
            _scalar_address(step, instruction) if name[0] == "s" else _flat_address(step, instruction, 4)
        )
        if low.data is not None and high.data is not None:
            first = int(np.ravel(low.data)[0]) | int(np.ravel(high.data)[0]) << 32
            address = (
                first
                if np.all(low.data == first & 0xFFFF_FFFF) and np.all(high.data == first >> 32)
                else None
            )
    width = 4 * target.size if target.size > 1 else access_width(name)
    data = unknown(f"comes from data that {name} loads on line {step.line}", f"loaded@{step.line}")
    for word in range(target.size):
        if step.needed >> target.first + word & 1:
            value = (
                None
                if address is None or "_hi" in name
                else step.memory.load(address + 4 * word, min(4, width))
            )
            if value is not None and width < 4 and _is_signed(name):
                value = ops.extend(value, 8 * width)
            step.set(target.first + word, value or data)


def _is_signed(name: str) -> bool:
    return name.endswith(("_sbyte", "_sshort", "_i8", "_i16"))
