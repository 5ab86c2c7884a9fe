"""The matrix instructions of gfx90a, gfx942 and gfx950: how long each runs, and on which unit."""

import re
from typing import Literal, NamedTuple

from ktui.vendors.amd.isa.arch import Arch
from ktui.vendors.amd.isa.instruction import Instruction

_NAME = re.compile(r"v_(s?)mfmac?_(?:scale_)?[fi]\d\d_(4|16|32)x\d+x\d+_?(?:\d+b_)?(\w+)")
_FIRST_NARROW_FORMAT = 2
"""In `cbsz` and `blgp`, the formats from here on have six bits or four."""


class Matrix(NamedTuple):
    unit: Literal["xdl", "single", "double"]
    """By its inputs, as AMD's guides divide them. The XDL takes all that are narrower than 32 bits."""
    passes: int
    factors: int
    """The registers of A and B, and of any scales or sparse indexes."""
    addend: int
    """The registers of C."""


def matrix_of(instruction: Instruction, arch: Arch) -> Matrix | None:
    match, operands = _NAME.fullmatch(instruction.name), instruction.operands
    if match is None or len(operands) < 4:
        return None
    is_sparse, rows, inputs = bool(match[1]), int(match[2]), match[3]
    addend = 0 if is_sparse else 3
    factors = 0
    for number, operand in enumerate(operands[1:], 1):
        factors |= 0 if number == addend else operand.bits
    if inputs == "f64":
        passes = 4 if rows == 4 else 16 if arch.name == "gfx950" else 8
        return Matrix("double", passes, factors, operands[addend].bits)
    has_blocks = operands[0].size * 64 > rows * rows
    formats = (instruction.modifier("cbsz"), instruction.modifier("blgp"))
    has_8_bits = inputs == "f8f6f4" and min(formats) < _FIRST_NARROW_FORMAT
    is_slow = arch.name == "gfx90a" or inputs == "f32" or has_blocks or has_8_bits
    passes = rows // 2 if is_slow or rows == 4 else rows // 4
    return Matrix("single" if inputs == "f32" else "xdl", passes, factors, operands[addend].bits)
