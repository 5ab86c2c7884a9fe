"""Which instructions touch LDS or global memory, and with what shape."""

import functools
import re
from collections.abc import Collection
from typing import Literal, NamedTuple

from ktui.model.layout import Space
from ktui.vendors.amd.isa import Instruction, Operand
from ktui.vendors.amd.isa.effects import Effects

Kind = Literal["load", "store", "atomic"]

_NO_ADDRESS = re.compile(
    r"ds_(?:b?permute|swizzle|nop|gws|append|consume|ordered|param|direct|bvh)|.*(?:_inv|_wb|prefetch)"
)
_GLOBAL = ("global_", "flat_", "buffer_", "tbuffer_", "cluster_")
_BITS = re.compile(r"_(?:[buif]|bf)(8|16|32|64|96|128)(?:_|$)")
_DWORDS = re.compile(r"dword(?:x(\d+))?|_x(2)$")
_TWO_ADDRESSES = re.compile(r"(?:read|write|wrxchg)2|2addr")


class Shape(NamedTuple):
    space: Space
    kind: Kind
    width: int
    """Bytes at each address."""
    offsets: tuple[int, ...] = (0,)
    """Added to each lane's address. Two for `ds_read2` and its kin."""
    data: tuple[Operand, ...] = ()
    copies: bool = False
    """It moves data between global memory and LDS."""


def access_width(name: str) -> int:
    if "pk_" in name:
        return 4
    if dwords := _DWORDS.search(name):
        return 4 * int(dwords[1] or dwords[2] or 1)
    if "format" in name:
        return len(name.rpartition("_")[2]) * (2 if "d16" in name else 4)
    if bits := _BITS.search(name):
        return int(bits[1]) // 8
    return 1 if "byte" in name else 2 if "short" in name else 4


@functools.lru_cache(maxsize=4096)
def _outline(name: str) -> tuple[Kind, int, bool] | None:
    if not name.startswith(("ds_", "tensor_", *_GLOBAL)) or (_NO_ADDRESS.match(name) and "_lds" not in name):
        return None
    stores = ("write" in name or "store" in name) and "xchg" not in name
    kind: Kind = "load" if "read" in name or "load" in name else "store" if stores else "atomic"
    return kind, access_width(name), bool(_TWO_ADDRESSES.search(name))


def finds_lds(instruction: Instruction, argument_offsets: Collection[int]) -> bool:
    """Whether it reads the flat address at which LDS starts. Before gfx9, that is a hidden argument."""
    if instruction.name.startswith("s_load") and len(instruction.operands) == 3:
        target, _, offset = instruction.operands
        return any(0 <= wanted - offset.value < 4 * target.size for wanted in argument_offsets)
    return "shared_base" in instruction.text or "SH_MEM_BASES" in instruction.text


def shapes_of(instruction: Instruction, effects: Effects) -> tuple[Shape, ...]:
    """One for each memory that it touches."""
    name, modifiers = instruction.name, instruction.modifiers
    if (outline := _outline(name)) is None or "gds" in modifiers:
        return ()
    kind, width, paired = outline
    if "lds" in modifiers or "_lds" in name:
        lds_side = Shape("lds", "store" if kind == "load" else "load", width, copies=True)
        return Shape("global", kind, width, copies=True), lds_side
    operands = instruction.operands
    if name.startswith("ds_"):
        scale = width * (64 if "st64" in name or "stride64" in name else 1)
        offsets: tuple[int, ...] = (instruction.modifier("offset"),)
        if paired:
            offsets = (instruction.modifier("offset0") * scale, instruction.modifier("offset1") * scale)
        data = operands[:1] if kind == "load" or "addtid" in name else operands[effects.results + 1 :]
        return (Shape("lds", kind, width, offsets, data),)
    holds_data_first = kind == "load" or "buffer" in name
    data = operands[:1] if holds_data_first else operands[effects.results + 1 :][:1]
    return (Shape("global", kind, width, data=data),)
