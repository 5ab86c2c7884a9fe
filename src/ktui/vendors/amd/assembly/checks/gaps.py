"""What the checks cannot be sure of."""

from collections.abc import Collection, Iterator, Sequence

from ktui.model.assembly import Problem
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.flow import Block
from ktui.vendors.amd.assembly.source.records import Statement
from ktui.vendors.amd.isa import Instruction, classify
from ktui.vendors.amd.isa.classes import CALLS
from ktui.vendors.amd.isa.descriptions import describe
from ktui.vendors.amd.isa.registers import VECTOR_BITS

UNCHECKED = "unchecked"
"""The id of a problem that is a gap, and no finding."""

Doubt = tuple[str, str]
"""What is not known, and what to do about it."""

_RETURNS = ("s_setpc", "s_set_pc")
_UNKNOWN_MODE = "The dependency mode is set from a value that is not known.", "Set it from a constant."
_UNKNOWN_HIGH_BITS = "The VGPR high bits differ between paths, or are not known.", "Set them after the label."
_INDEXED = (
    "A register is indexed at run time, while some within its reach are in use.",
    "Check that the index cannot reach them, or wait first.",
)


def is_instruction(name: str) -> bool:
    return classify(name) != "other" or describe(name) is not None


def strange_names(statements: Sequence[Statement]) -> list[str]:
    """Those that are spelled like an instruction, but are none that ktui knows."""
    names = dict.fromkeys(statement.instruction.name for statement in statements)
    return [name for name in names if is_instruction(name) and describe(name) is None]


def find_gaps(code: Code, risky_indexing: Collection[int]) -> Iterator[Problem]:
    """The first place for each reason."""
    decoded = code.decoded
    doubts = {index: _doubt_about(decoded.instructions[index]) for index in decoded.where(_doubt_about)}
    doubts |= {block.end - 1: _doubt_about_jump(code, block) for block in decoded.blocks if block.lost}
    doubts |= dict.fromkeys(risky_indexing, _INDEXED)
    for index, modes in enumerate(decoded.modes):
        if modes.dependency is None:
            doubts[index] = _UNKNOWN_MODE
        elif modes.high_bits is None and decoded.effects[index].reads & VECTOR_BITS:
            doubts[index] = _UNKNOWN_HIGH_BITS
    reached = {n for b in decoded.blocks if doubts and b.rank >= 0 for n in range(b.start, b.end)}
    firsts: dict[Doubt, int] = {}
    for index in sorted(doubts.keys() & reached):
        if doubt := doubts[index]:
            firsts.setdefault(doubt, index)
    for doubt, index in firsts.items():
        yield Problem(UNCHECKED, "warning", *doubt, code.line(index), kernel=code.name)


def _doubt_about_jump(code: Code, block: Block) -> Doubt | None:
    jump = code.decoded.instructions[block.end - 1]
    if jump.name.startswith(CALLS):
        return f"The function that {jump.text} calls is not known.", "Review the waits around the call."
    if jump.name.startswith(_RETURNS) and not code.launch.is_kernel:
        return None
    return f"The target of {jump.text} is not known.", "Use a label of this kernel."


def _doubt_about(instruction: Instruction) -> Doubt | None:
    name = instruction.name
    if name.startswith("."):
        return (
            "Words among the instructions do not decode.",
            "Check the target, or give the instruction as their comment.",
        )
    if not is_instruction(name):
        return f"{name} is not an instruction or a macro.", "Define it, or set the include folders."
    for operand in instruction.operands:
        is_missing = not _is_spelled_out(operand.text) if name.startswith("s_wait") else "[" in operand.text
        if operand.kind == "other" and is_missing:
            return f"{operand.text} has no value.", "Define its symbols, or set the include folders."
    return None


def _is_spelled_out(wait: str) -> bool:
    """Whether each count of a wait such as `vmcnt(0)&lgkmcnt(2)` is a number."""
    return "(" in wait and all("0" <= part[:1] <= "9" for part in wait.split("(")[1:])
