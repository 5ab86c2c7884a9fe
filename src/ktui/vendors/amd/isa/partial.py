"""The instructions that write, or read, only some bytes of a VGPR. A set of bytes is four bits."""

import re

from ktui.vendors.amd.isa.instruction import Instruction

WHOLE, _LOW, _HIGH = 0b1111, 0b0011, 0b1100

_SELECTED = {"WORD_0": _LOW, "WORD_1": _HIGH} | {f"BYTE_{number}": 1 << number for number in range(4)}
_LOADS_A_HALF = re.compile(r".*(?:load|read).*_d16(?:_hi)?(?:_[uib]\d+|_x|_format_x)?$")
_WRITES_A_BYTE = re.compile(r"v_cvt_(?:scalef32_)?sr_[fb][fp]8_|v_cvt_scalef32_(?:sr_)?pk_fp4_")
_WRITES_A_HALF = re.compile(r"v_cvt_(?:scalef32_)?pk_[fb][fp]8_|v_cvt_(?:scalef32_f16_|sr_b?f16_f32)")
_KEEPS_THE_HIGH_HALF = re.compile(r"v_(?:mad|fma|div_fixup|m(?:in|ax|ed)3|interp_p2)_[fiu]16$")
_READS_LOW_HALVES = re.compile(
    r".*(?:store|write)_(?:short|byte|b8|b16)$|v_(?!pk_|dot|mfma|smfmac|s?wmma|cvt_(?:pk|sc))\w+_b?[fiu]16$|v_pack_"
)


def bytes_written(instruction: Instruction) -> int:
    """Of its first operand. The others keep their value."""
    name, modifiers = instruction.name, instruction.modifiers
    if not (instruction.operands and instruction.operands[0].is_vector):
        return WHOLE
    if halves := {".l", ".h"}.intersection(instruction.operands[0].wrappers):
        return _LOW if ".l" in halves else _HIGH
    if "_mixlo_" in name or "_mixhi_" in name or _LOADS_A_HALF.match(name):
        return _HIGH if "_mixhi_" in name or "_hi" in name else _LOW
    if "dst_sel" in modifiers and modifiers.get("dst_unused", "UNUSED_PRESERVE") == "UNUSED_PRESERVE":
        return _SELECTED.get(modifiers["dst_sel"], WHOLE)
    selects = [entry == "1" for entry in modifiers.get("op_sel", "").strip("[]").split(",")]
    if _WRITES_A_BYTE.match(name):
        return (
            1
            << (instruction.modifier("byte_sel") + sum(1 << n for n, on in enumerate(selects[2:4]) if on)) % 4
        )
    # The last entry of op_sel is the result's, if there is one more than the sources.
    if len(selects) >= len(instruction.operands) > 1 and selects[-1] and not name.startswith("v_pk_"):
        return _HIGH
    return _LOW if _WRITES_A_HALF.match(name) or _KEEPS_THE_HIGH_HALF.match(name) else WHOLE


def bytes_read(instruction: Instruction) -> int:
    """Of the VGPRs that hold its data. An address is read whole."""
    is_plain = not any(name.endswith("_sel") for name in instruction.modifiers)
    is_low = is_plain and not any(".h" in operand.wrappers for operand in instruction.operands)
    return _LOW if is_low and _READS_LOW_HALVES.match(instruction.name) else WHOLE
