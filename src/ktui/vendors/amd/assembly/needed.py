"""Which registers hold something that a later instruction reads.

This is followed byte by byte, since a packed value is built part by part and lives from its first part on.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from ktui.model.task import Task
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.flow import Block, Worklist
from ktui.vendors.amd.isa import Instruction
from ktui.vendors.amd.isa.effects import DPP_CONTROLS, Effects
from ktui.vendors.amd.isa.partial import WHOLE, bytes_read, bytes_written
from ktui.vendors.amd.isa.registers import EXEC, REGISTER_COUNT, VECTOR_BITS, register_bits

_EVERY_REGISTER, _EXEC = register_bits(0, REGISTER_COUNT), register_bits(EXEC, 2)

_Masking = Literal["if", "else", "end"]


class _Use(NamedTuple):
    """Sets of bytes, with a stretch of bits for each of a register's four."""

    reads: int
    writes: int
    masking: _Masking | None


def needed_registers(
    code: Code, predecessors: Mapping[Block, Sequence[Block]], task: Task
) -> Iterator[tuple[Block, list[int]]]:
    """For each of those blocks, the registers needed before each of its instructions, and after its last."""
    uses = code.decoded.each(_use)
    own = {block: uses[block.start : block.end] for block in predecessors}
    used = {block: _backwards(own[block], 0)[0] for block in own}
    kept = {block: _backwards(own[block], -1)[0] for block in own}
    after, waiting = dict.fromkeys(own, 0), Worklist(own, backwards=True)
    for block in waiting:
        task.check()
        before = used[block] | after[block] & kept[block]
        for earlier in predecessors[block]:
            if before & ~after[earlier]:
                after[earlier] |= before
                waiting.add(earlier)
    for block in own:
        yield block, list(map(_registers, _backwards(own[block], after[block])))


def _backwards(uses: Sequence[_Use], needed: int) -> list[int]:
    """The lanes that an `if` turns off carry their values past it, as if they had branched to its end."""
    found, ends = [needed], list[int]()
    for reads, writes, masking in reversed(uses):
        if masking == "end":
            ends.append(needed & _bytes(VECTOR_BITS, WHOLE))
        elif masking == "else" and ends:
            ends[-1] = 0
        elif masking == "if" and ends:
            needed |= ends.pop()
        needed = needed & ~writes | reads
        found.append(needed)
    return found[::-1]


def _masking(instruction: Instruction, effects: Effects) -> _Masking | None:
    name = instruction.name
    if not effects.writes & _EXEC:
        return None
    if name.startswith(("s_and_saveexec", "s_and_b", "v_cmpx")):
        return "if"
    return "end" if name.startswith(("s_or_b", "s_mov_b")) else "else"


def _use(instruction: Instruction, effects: Effects) -> _Use:
    reads, writes, results = effects
    written, operands = bytes_written(instruction), instruction.operands
    result = operands[0].bits if results and written != WHOLE else 0
    sources = functools.reduce(int.__or__, (operand.bits for operand in operands[results:]), 0)
    if result and "mac" not in instruction.name and DPP_CONTROLS.isdisjoint(instruction.modifiers):
        reads &= ~result | sources
    data = sources if instruction.name.startswith("v_") else _stored(instruction)
    data &= VECTOR_BITS
    return _Use(
        _bytes(reads & ~data, WHOLE) | _bytes(data, bytes_read(instruction)),
        _bytes(writes & ~result, WHOLE) | _bytes(result, written),
        _masking(instruction, effects),
    )


def _stored(instruction: Instruction) -> int:
    position = 0 if "buffer" in instruction.name else 1
    return sum(operand.bits for operand in instruction.operands[position : position + 1])


def _bytes(registers: int, chosen: int) -> int:
    return sum(registers << byte * REGISTER_COUNT for byte in range(4) if chosen >> byte & 1)


def _registers(some_bytes: int) -> int:
    halves = some_bytes | some_bytes >> 2 * REGISTER_COUNT
    return (halves | halves >> REGISTER_COUNT) & _EVERY_REGISTER
