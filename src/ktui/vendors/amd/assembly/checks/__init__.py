"""Finds missing waits and register bank conflicts."""

from collections.abc import Iterator, Sequence

from ktui.model.assembly import CheckReport, Problem, SourceOptions
from ktui.model.task import Task
from ktui.vendors.amd.assembly.checks.coexecution import find_coexecution_hazards
from ktui.vendors.amd.assembly.checks.register_banks import find_bank_conflicts
from ktui.vendors.amd.assembly.checks.waits import find_missing_waits
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.flow import CALLS
from ktui.vendors.amd.assembly.source.records import Source
from ktui.vendors.amd.isa import Arch, classify
from ktui.vendors.amd.isa.descriptions import describe
from ktui.vendors.amd.isa.registers import VECTOR_BITS

_SEVERITIES = ("critical", "warning", "info")
_RETURNS = ("s_setpc", "s_set_pc")


def check(
    source: Source, kernels: Sequence[Code], arch: Arch, options: SourceOptions, notes: list[str], task: Task
) -> CheckReport:
    findings: list[Problem] = []
    gaps = [
        _gap("source", fault.message, "Mend the source, or set its include folders.", fault.line)
        for fault in source.faults
    ]
    for number, code in enumerate(kernels):
        task.report("Checking", number / len(kernels))
        findings += find_missing_waits(code, options.strict, task)
        if arch.is_gfx125x:
            findings += (*find_coexecution_hazards(code), *find_bank_conflicts(code))
        gaps += _gaps(code)
    if not kernels:
        gaps.append(_gap("source", "There are no instructions to check.", "Name a file of AMDGPU code.", 1))
    if arch.is_gfx125x and not any(mode.dependency != 0 for code in kernels for mode in code.decoded.modes):
        notes.append(
            "No code runs in dependency mode 2, so s_wait_alu is not needed. The entry mode can be set."
        )
    unique = {(f.id, f.line, f.producer_line, f.register): f for f in findings}
    ranked = sorted(unique.values(), key=lambda finding: (_SEVERITIES.index(finding.severity), finding.line))
    distinct_gaps = tuple({(gap.line, gap.title): gap for gap in gaps}.values())
    return CheckReport(arch.name, tuple(ranked), distinct_gaps, tuple(notes), len(source.statements))


def _gap(kind: str, title: str, action: str, line: int, kernel: str | None = None) -> Problem:
    return Problem(kind, "warning", title, action, line, kernel=kernel)


def _gaps(code: Code) -> Iterator[Problem]:
    """The first place for each reason that the checks cannot be sure."""
    decoded, seen = code.decoded, set()
    verdicts: dict[str, tuple[str, str] | None] = {}
    for block in decoded.blocks:
        for index in range(block.start, block.end) if block.rank >= 0 else ():
            instruction, modes = decoded.instructions[index], decoded.modes[index]
            if instruction.text not in verdicts:
                verdicts[instruction.text] = _doubt(code, index)
            doubt = verdicts[instruction.text]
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
            elif modes.indexed and instruction.name.startswith("v_"):
                doubt = "Registers are indexed at run time.", "Review the indexed registers yourself."
            elif block.lost and index == block.end - 1:
                returns = instruction.name.startswith(_RETURNS) and not code.launch.is_kernel
                doubt = (
                    None
                    if returns
                    else (f"The target of {instruction.text} is not known.", "Use a label of this kernel.")
                )
            if doubt and doubt not in seen:
                seen.add(doubt)
                yield _gap("unchecked", *doubt, code.line(index), code.name)


def _doubt(code: Code, index: int) -> tuple[str, str] | None:
    instruction = code.decoded.instructions[index]
    name = instruction.name
    if name.startswith("."):
        return (
            "Data stands among the instructions.",
            "Write the instruction, or give it as the data's comment.",
        )
    if name.startswith(CALLS):
        return "Calls are not followed.", "Review the waits around the call yourself."
    if "movrel" in name:
        return "Registers are indexed at run time.", "Review the indexed registers yourself."
    if describe(name) is None and classify(name) == "other":
        return f"{name} is not an instruction or a macro.", "Define it, or set the include folders."
    for operand in instruction.operands:
        if operand.kind == "other" and ("[" in operand.text or name.startswith("s_wait")):
            if name.startswith("s_wait") and _is_spelled_out(operand.text):
                continue
            return f"{operand.text} has no value.", "Define its symbols, or set the include folders."
    return None


def _is_spelled_out(wait: str) -> bool:
    """Whether each count of a wait such as `vmcnt(0)&lgkmcnt(2)` is a number."""
    return "(" in wait and all(part[:1].isdigit() for part in wait.split("(")[1:])
