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

Doubt = tuple[str, str]
"""What is not known, and what to do about it."""

_RETURNS = ("s_setpc", "s_set_pc")


def is_instruction(name: str) -> bool:
    return classify(name) != "other" or describe(name) is not None


def strange_names(statements: Sequence[Statement]) -> list[str]:
    """Those that are spelled like an instruction, but are none that ktui knows."""
    names = dict.fromkeys(statement.instruction.name for statement in statements)
    return [name for name in names if is_instruction(name) and describe(name) is None]


def find_gaps(code: Code, risky_indexing: Collection[int]) -> Iterator[Problem]:
    """The first place for each reason."""
    decoded, seen = code.decoded, set()
    by_text: dict[str, Doubt | None] = {}
    for block in decoded.blocks:
        for index in range(block.start, block.end) if block.rank >= 0 else ():
            instruction, modes = decoded.instructions[index], decoded.modes[index]
            if instruction.text not in by_text:
                by_text[instruction.text] = _doubt_about(instruction)
            doubt = by_text[instruction.text]
            if modes.dependency is None:
                doubt = (
                    "The dependency mode is set from a value that is not known.",
                    "Set it from a constant.",
                )
            elif modes.high_bits is None and decoded.effects[index].reads & VECTOR_BITS:
                doubt = (
                    "The VGPR high bits differ between paths, or are not known.",
                    "Set them after the label.",
                )
            elif index in risky_indexing:
                doubt = (
                    "A register is indexed at run time, while some within its reach are in use.",
                    "Check that the index cannot reach them, or wait first.",
                )
            elif block.lost and index == block.end - 1:
                doubt = _doubt_about_jump(code, block)
            if doubt and doubt not in seen:
                seen.add(doubt)
                yield Problem("unchecked", "warning", *doubt, code.line(index), kernel=code.name)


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
