"""VGPR read-bank conflicts on gfx1250. A register's bank is its number modulo four."""

from collections.abc import Iterator

from ktui.model.assembly import Problem
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.isa import Instruction, Operand
from ktui.vendors.amd.isa.classes import MATRIX
from ktui.vendors.amd.isa.effects import Effects, effects_of
from ktui.vendors.amd.isa.registers import AGPR, VECTOR_BITS, VGPR, register_names

BANKS = 4
READS_PER_BANK = 2
"""In one cycle. Assumed: with fewer, no choice of registers could feed three 64-bit sources."""

_BANK_BITS = [sum(1 << number for number in range(VGPR + bank, AGPR, BANKS)) for bank in range(BANKS)]


def find_bank_conflicts(code: Code) -> Iterator[Problem]:
    return (
        code.problem_at(index, found) for index, found in enumerate(code.decoded.each(_conflict)) if found
    )


def _conflict(instruction: Instruction, effects: Effects) -> Problem | None:
    if not instruction.name.startswith("v_") or instruction.name.startswith(MATRIX):
        return None
    if instruction.second:
        return _paired(instruction, instruction.second)
    reads = effects.reads & VECTOR_BITS
    return _crowded(instruction, reads) if reads.bit_count() > READS_PER_BANK else None


def _crowded(instruction: Instruction, reads: int) -> Problem | None:
    for bank, members in enumerate(_BANK_BITS):
        count = (reads & members).bit_count()
        # An operand wider than 64 bits is read over several cycles in any case.
        if count > READS_PER_BANK and all(operand.size <= 2 for operand in instruction.operands):
            names = register_names(reads & members)
            title = f"{names} are all read from VGPR bank {bank}"
            action = "Move one to a register of another bank (its number modulo 4)."
            return Problem("vgpr-bank-conflict", "info", title, action, 0, register=names, assumed=True)
    return None


def _paired(first: Instruction, second: Instruction) -> Problem | None:
    """The halves of a dual issue share one read port for each position of source."""
    for position, (left, right) in enumerate(zip(_sources(first), _sources(second), strict=False)):
        if not (left.is_vector and right.is_vector) or left.bits == right.bits:
            continue
        for bank, members in enumerate(_BANK_BITS):
            if left.bits & members and right.bits & members & ~left.bits:
                names = f"{left.text}, {right.text}"
                title = f"{names} are both src{position} of a dual issue and share VGPR bank {bank}"
                action = "Swap one half's sources, or move one to another bank. The pair cannot issue so."
                return Problem("vgpr-bank-conflict", "critical", title, action, 0, register=names)
    halves = (_crowded(half, effects_of(half).reads) for half in (first, second))
    return next(filter(None, halves), None)


def _sources(half: Instruction) -> list[Operand]:
    sources = list(half.operands[1:])
    if "fmac" in half.name or "acc" in half.name:
        return sources + list(half.operands[:1])
    return sources
