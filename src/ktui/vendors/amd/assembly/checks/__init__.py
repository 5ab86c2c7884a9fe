"""Finds missing waits and register bank conflicts."""

from collections.abc import Sequence

from ktui.model.assembly import CheckReport, Problem, SourceOptions
from ktui.model.task import Task
from ktui.vendors.amd.assembly.checks.coexecution import find_coexecution_hazards
from ktui.vendors.amd.assembly.checks.gaps import find_gaps, strange_names
from ktui.vendors.amd.assembly.checks.register_banks import find_bank_conflicts
from ktui.vendors.amd.assembly.checks.waits import find_missing_waits
from ktui.vendors.amd.assembly.code import Code
from ktui.vendors.amd.assembly.source.records import Source
from ktui.vendors.amd.isa import Arch

_SEVERITIES = ("critical", "warning", "info")
_NAMES_LISTED = 5


def check(
    source: Source, kernels: Sequence[Code], arch: Arch, options: SourceOptions, notes: list[str], task: Task
) -> CheckReport:
    findings: list[Problem] = []
    gaps = [
        Problem("source", "warning", fault.message, "Fix the source, or set its include folders.", fault.line)
        for fault in source.faults
    ]
    for number, code in enumerate(kernels):
        task.report("Checking", number / len(kernels))
        missing_waits, risky_indexing = find_missing_waits(code, options.strict, task)
        findings += missing_waits
        if arch.is_gfx125x:
            findings += (*find_coexecution_hazards(code), *find_bank_conflicts(code))
        gaps += find_gaps(code, risky_indexing)
    if not kernels:
        gaps.append(
            Problem(
                "source", "warning", "There are no instructions to check.", "Name a file of AMDGPU code.", 1
            )
        )
    if arch.is_gfx125x and not any(mode.dependency != 0 for code in kernels for mode in code.decoded.modes):
        notes.append(
            "No code runs in dependency mode 2, so s_wait_alu is not needed. The entry mode can be set."
        )
    if names := ", ".join(strange_names(source.statements)[:_NAMES_LISTED]):
        notes.append(f"Not known, and checked as others of their kind: {names}. A build finds misspellings.")
    # A macro or a repeat makes the same finding many times. The gravest stands for all.
    unique: dict[tuple[object, ...], Problem] = {}
    for found in sorted(findings, key=lambda found: (_SEVERITIES.index(found.severity), found.line)):
        unique.setdefault((found.id, found.line, found.producer_line, found.register), found)
    distinct_gaps = tuple({(gap.line, gap.title): gap for gap in gaps}.values())
    return CheckReport(arch.name, tuple(unique.values()), distinct_gaps, tuple(notes), len(source.statements))
