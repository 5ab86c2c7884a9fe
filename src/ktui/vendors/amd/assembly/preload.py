"""The second entry of a CDNA kernel whose arguments are preloaded into SGPRs."""

import itertools
from collections.abc import Iterator

from ktui.model.assembly import Problem
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.source.records import Source
from ktui.vendors.amd.assembly.source.words import Encoder, sizes_of
from ktui.vendors.amd.isa.arch import PRELOAD_ENTRY

_ENDS_A_PROLOGUE = ("s_nop", "s_branch", "s_endpgm", "s_trap", "s_setpc", ".")


def has_second_entry(code: Code) -> bool:
    return bool(code.launch.preloaded) and code.arch.major == 9


def second_entry(code: Code, source: Source, encode: Encoder) -> int | None:
    """The index of the instruction that starts there. Padding is taken to lead up to it."""
    head = code.span[: PRELOAD_ENTRY // 4 + 1]
    if padded := [number - head.start for number in head[1:] if number in source.paddings]:
        return padded[0]
    offsets = list(itertools.accumulate(sizes_of(source, head[:-1], encode), initial=0))
    return offsets.index(PRELOAD_ENTRY) if PRELOAD_ENTRY in offsets else None


def find_misplaced_entry(code: Code, entry: int | None) -> Iterator[Problem]:
    """What lies before the entry may only be a prologue that loads the arguments for older firmware."""
    skipped = [instruction.name for instruction in code.decoded.instructions[:entry]]
    is_scalar = all(name.startswith(("s_", ".")) for name in skipped)
    if entry and is_scalar and (skipped[-1].startswith(_ENDS_A_PROLOGUE) or skipped[-1] == "s_waitcnt"):
        return
    where = "here, in the middle of the kernel" if entry else "where no instruction starts"
    title = f"With preloaded arguments, the hardware enters {PRELOAD_ENTRY} bytes in: {where}"
    action = "Put .p2align 8 between the prologue that loads the arguments and the kernel's body."
    yield code.problem_at(entry or 0, Problem("preload-entry", "critical", title, action, 0))
