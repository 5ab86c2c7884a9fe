"""Addresses that code computes from its own: `s_getpc_b64`, then a constant added to the result."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ktui.model.binary import Instruction

_READS_PC = re.compile(r"s_get_?pc_[bi]64 s\[(\d+):(\d+)\]")
_CONSTANT = r"(?:lit(?:64)?\()?(-?(?:0x[0-9a-f]{1,16}|0|[1-9][0-9]{0,19}))\)?"
_ADDS = re.compile(rf"s_add(c_u32|_co_ci_u32|_u32|_co_u32|_nc_u64) \S+, (s\d+|s\[\d+:\d+\]), {_CONSTANT}")
_JUMPS = re.compile(rf"s_add_pc_i64 {_CONSTANT}")
_WINDOW = 24


class Reference(NamedTuple):
    position: int
    """Of the instruction that holds the constant, in its listing."""
    part: Literal["low", "high", "whole", "jump"]
    origin: int
    """The address that the constant is added to."""
    target: int


def find_references(instructions: Sequence[Instruction]) -> Iterator[Reference]:
    for position, instruction in enumerate(instructions):
        if not instruction.text.startswith(("s_getpc", "s_get_pc", "s_add_pc")):
            continue
        origin = instruction.address + instruction.size
        if jump := _JUMPS.fullmatch(instruction.text):
            yield Reference(
                position, "jump", origin, origin + _signed(jump[1], 64 if instruction.size > 8 else 32)
            )
        elif pair := _READS_PC.fullmatch(instruction.text):
            yield from _additions(instructions, position + 1, origin, pair[1], pair[2])


def _additions(
    instructions: Sequence[Instruction], start: int, origin: int, low: str, high: str
) -> Iterator[Reference]:
    low_part: tuple[int, int] | None = None
    for position, instruction in enumerate(instructions[start : start + _WINDOW], start):
        added = _ADDS.fullmatch(instruction.text)
        if added and added[2] == f"s[{low}:{high}]":
            distance = _signed(added[3], 64 if instruction.size > 8 else 32)
            yield Reference(position, "whole", origin, origin + distance)
            return
        if added and added[2] == f"s{low}" and added[1] in ("_u32", "_co_u32") and low_part is None:
            low_part = position, int(added[3], 0) & 0xFFFFFFFF
        elif added and added[2] == f"s{high}" and low_part:
            target = origin + (_signed(added[3], 32) << 32) + low_part[1]
            yield Reference(low_part[0], "low", origin, target)
            yield Reference(position, "high", origin, target)
            return
        elif instruction.kind == "branch" or (
            low_part is None and instruction.text.partition(" ")[2].startswith((f"s{low},", f"s[{low}:"))
        ):
            return


def _signed(text: str, bits: int) -> int:
    value = int(text, 0) & (1 << bits) - 1
    return value - (1 << bits) if value >> bits - 1 else value
