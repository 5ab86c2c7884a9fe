"""The tests of a build, in words and as JSON."""

import posixpath
from collections.abc import Mapping
from typing import Any

from ktui.model.kernel import Build
from ktui.model.subject import Case, Outcome, count_outcomes
from ktui.model.text import Span, plural

_MARKS: Mapping[Outcome, Span] = {
    "passed": ("✓", "good bold"),
    "failed": ("✗", "error bold"),
    "unchecked": ("?", "warning"),
    "skipped": ("–", "warning"),
    "xfailed": ("x", "warning"),
    "waiting": ("·", "muted"),
}


def outcome_mark(outcome: Outcome) -> Span:
    mark, role = _MARKS[outcome]
    return f"{mark} {outcome}", role


def kernel_names(build: Build, case: Case) -> str:
    return ", ".join(dict.fromkeys(kernel.name for kernel in build.kernels if kernel.index in case.kernels))


def why_not_passed(case: Case) -> str:
    reason = case.reason.strip().partition("\n")[0]
    if case.outcome == "failed" and case.file and case.line:
        return f"{posixpath.basename(case.file)}:{case.line}: {reason}"
    return reason


def case_line(build: Build, case: Case) -> list[Span]:
    names, reason = kernel_names(build, case), why_not_passed(case)
    details = [(f"  {text}", "muted") for text in (names and f"({names})", reason) if text]
    return [outcome_mark(case.outcome), (f"  {case.id}", ""), *details]


def totals_line(build: Build) -> list[Span]:
    """It also says where the tests ran, since a pass with no device is no pass on one."""
    spans: list[Span] = [(f"{plural(len(build.cases), 'test')}:", "")]
    for outcome, count in count_outcomes(build.cases).items():
        spans.append((f" {count} {outcome}", _MARKS[outcome][1]))
        spans.append((",", ""))
    where = f"on {build.device}" if build.device else "with no device"
    return [*spans[:-1], (f"  {where}", "muted")]


def case_records(build: Build) -> list[dict[str, Any]]:
    return [
        {
            "id": case.id,
            "outcome": case.outcome,
            "reason": case.reason or None,
            "file": case.file,
            "line": case.line,
            "kernels": list(case.kernels),
        }
        for case in build.cases
    ]
