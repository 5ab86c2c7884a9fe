"""gfx1250 has 1,024 VGPRs but encodes 256: `s_set_vgpr_msb` gives each operand slot its top two bits."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from ktui.model.binary import Instruction

_SRC0, _SRC1, _SRC2, _DST = range(4)
_VGPR = re.compile(r"(?<![\w.])v(?:(\d{1,4})\b|\[(\d{1,4}):(\d{1,4})\])")
_SETS_MODE = re.compile(r"s_set_vgpr_msb (0x[0-9a-f]{1,4}|0|[1-9][0-9]{0,4})\b")
_CARRY_OUT = re.compile(r"v_(?:(?:add|sub|subrev)_co_|div_scale|mad_co_)")
_DS_RESULT = re.compile(r"ds_(?:load|read|swizzle|b?permute|append|consume)|_rtn")


def real_registers(instructions: Sequence[Instruction]) -> Iterator[tuple[int, str]]:
    """The position of each instruction that reaches past v255, and the registers that it really names.

    The mode holds across branches, where llvm-objdump forgets it. Code that nothing falls into takes the
    mode of the first branch to it.
    """
    mode, falls_through = 0, True
    mode_at: dict[int, int] = {}
    for position, instruction in enumerate(instructions):
        if not falls_through:
            mode = mode_at.get(instruction.address, mode)
        falls_through = not instruction.text.startswith(("s_branch", "s_endpgm", "s_set_pc"))
        if instruction.target is not None:
            mode_at.setdefault(instruction.target, mode)
        elif setting := _SETS_MODE.match(instruction.text):
            mode = int(setting[1], 0) & 0xFF
        elif mode and (registers := _renamed(instruction.text, mode)):
            yield position, registers


@lru_cache(maxsize=65536)
def _renamed(text: str, mode: int) -> str:
    names, moved = [], False
    for half in text.split(" :: "):
        mnemonic, _, rest = half.partition(" ")
        operands = rest.split(", ")
        for operand, slot in zip(operands, _slots(mnemonic, operands), strict=False):
            if register := _VGPR.search(operand):
                base = 0 if slot is None else (mode >> 2 * slot & 3) * 256
                numbers = [str(int(number) + base) for number in register.groups() if number]
                names.append(f"v{numbers[0]}" if len(numbers) == 1 else f"v[{':'.join(numbers)}]")
                moved = moved or base > 0
    return ", ".join(names) if moved else ""


def _slots(mnemonic: str, operands: list[str]) -> tuple[int | None, ...]:
    if mnemonic.startswith("v_"):
        if mnemonic.startswith("v_cmpx") and len(operands) == 2:
            return _SRC0, _SRC1
        if _CARRY_OUT.match(mnemonic):
            return _DST, None, _SRC0, _SRC1, _SRC2
        if "fmamk" in mnemonic:
            return _DST, _SRC0, None, _SRC2
        return _DST, _SRC0, _SRC1, _SRC2, None, None
    if mnemonic.startswith("ds_"):
        if "store_addtid" in mnemonic:
            return (_SRC1,)
        return (_DST, _SRC0, _SRC1, _SRC2) if _DS_RESULT.search(mnemonic) else (_SRC0, _SRC1, _SRC2)
    if mnemonic.startswith(("buffer_", "tbuffer_")):
        return _DST, _SRC0
    if "store_addtid" in mnemonic:
        return (_SRC1,)
    if "_load" in mnemonic or "TH_ATOMIC_RETURN" in operands[-1]:
        return _DST, _SRC0, _SRC1
    return _SRC0, _SRC1
