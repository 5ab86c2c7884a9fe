"""The checks of an assembly file, as records and as text."""

from dataclasses import asdict
from typing import Any

from ktui.model.assembly import CheckReport
from ktui.model.task import Task
from ktui.model.text import plural
from ktui.workbench.assembly.files import AssemblyFile


def check_assembly(file: AssemblyFile, task: Task | None = None) -> CheckReport:
    return file.program.check(task or Task())


def check_verdict(report: CheckReport) -> str:
    parts = [plural(len(report.hazards), "hazard") if report.hazards else "no hazard found"]
    if remarks := len(report.findings) - len(report.hazards):
        parts.append(plural(remarks, "remark"))
    gaps = [f". Not checked, at line {gap.line}: {gap.title.rstrip('.')}" for gap in report.gaps[:1]]
    return f"{report.status}: {', '.join(parts)}{''.join(gaps)}"


def check_record(report: CheckReport) -> dict[str, Any]:
    return {
        "status": report.status,
        "target": report.target,
        "instructions": report.instructions,
        "findings": [asdict(finding) for finding in report.findings],
        "reasons": [{"line": gap.line, "reason": gap.title, "action": gap.action} for gap in report.gaps],
        "notes": list(report.notes),
    }
