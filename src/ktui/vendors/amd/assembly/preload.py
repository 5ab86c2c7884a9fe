"""The second entry of a CDNA kernel whose arguments are preloaded into SGPRs."""

from collections.abc import Iterator

from ktui.model.assembly import Problem
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.source.records import Source
from ktui.vendors.amd.assembly.source.words import Encoder, sizes_of
from ktui.vendors.amd.isa.arch import PRELOAD_ENTRY

_ENDS_A_PROLOGUE = ("s_nop", "s_branch", "s_endpgm", "s_trap", "s_waitcnt", "s_setpc", ".")


def has_second_entry(code: Code) -> bool:
    return bool(code.launch.preloaded) and code.arch.major == 9


def second_entry(code: Code, source: Source, encode: Encoder) -> int | None:
    """The index of the instruction that starts there, or that the padding there leads to."""
    head, offset = code.span[: PRELOAD_ENTRY // 4 + 1], 0
    for number, size in zip(head, sizes_of(source, head, encode), strict=True):
        if offset > PRELOAD_ENTRY:
            break
        for padding in source.paddings.get(number, ()):
            # One of an unknown size is taken to be right.
            end = padding.end(offset)
            offset = PRELOAD_ENTRY if end is None else end
        if offset >= PRELOAD_ENTRY:
            return number - head.start
        offset += size
    return None


def find_misplaced_entry(code: Code, entry: int | None) -> Iterator[Problem]:
    """What lies before the entry may only be a prologue that loads the arguments for older firmware."""
    skipped = [instruction.name for instruction in code.decoded.instructions[:entry]]
    is_scalar = all(name.startswith(("s_", ".")) for name in skipped)
    if entry == 0 or (entry and is_scalar and skipped[-1].startswith(_ENDS_A_PROLOGUE)):
        return
    where = "here, in the middle of the kernel" if entry else "where no instruction starts"
    title = f"With preloaded arguments, the hardware enters {PRELOAD_ENTRY} bytes in: {where}"
    action = "Put .p2align 8 between the prologue that loads the arguments and the kernel's body."
    yield code.problem_at(entry or 0, Problem("preload-entry", "critical", title, action, 0))
