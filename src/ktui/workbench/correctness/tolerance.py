"""The tolerance model, for a reduction that the user describes."""

from dataclasses import asdict
from typing import Any

from ktui.analysis.correctness.number_formats import FORMATS, find_format
from ktui.analysis.correctness.rounding import error_budget, measure_errors
from ktui.model.task import Task
from ktui.model.text import Span, bar
from ktui.model.tolerance import Reduction, ToleranceReport

_BAR_CELLS = 24


def model_tolerance(dtype: str, accum: str, length: int, task: Task | None = None) -> ToleranceReport:
    inputs, sums = find_format(dtype), find_format(accum)
    reduction = Reduction(inputs.name, sums.name, length)
    measured = measure_errors(reduction, task)
    return ToleranceReport(reduction, inputs.epsilon, sums.epsilon, error_budget(reduction), measured)


def tolerance_record(report: ToleranceReport) -> dict[str, Any]:
    """`budget` and `measured` are absolute errors of a dot product of standard normal inputs."""
    return {
        "dtype": report.reduction.dtype,
        "accum": report.reduction.accum,
        "k": report.reduction.length,
        "epsilon": report.epsilon,
        "accum_epsilon": report.accum_epsilon,
        "budget": report.absolute_budget,
        "measured": report.measured.worst,
        "relative_budget": report.budget.limit,
        "typical_result": report.scale,
        "distribution": asdict(report.measured),
        "epsilons": {entry.name: entry.epsilon for entry in FORMATS},
    }


def tolerance_lines(report: ToleranceReport) -> list[list[Span]]:
    reduction, budget, measured, scale = report.reduction, report.budget, report.measured, report.scale
    used = (reduction.dtype, reduction.accum)
    tallest = max(count for _, count in measured.histogram)
    lines: list[list[Span]] = [
        [(f"A sum of {reduction.length:,} {reduction.dtype} products in {reduction.accum}", "heading")],
        [(f"  With standard normal inputs a typical result is {scale:.3g}.", "muted")],
        [("  budget        ", ""), (f"{report.absolute_budget:.3g}", "strong"), ("  estimated", "muted")],
        [(f"                {budget.limit:.3%} of a typical result; no element should pass it", "muted")],
        [
            (f"  inputs        {budget.inputs * scale:.3g}", ""),
            ("  typical error from rounding them", "muted"),
        ],
        [
            (f"  accumulator   {budget.accumulation * scale:.3g}", ""),
            ("  typical error from the sums", "muted"),
        ],
        [],
        [
            ("Against fp64", "heading"),
            (f"  {measured.samples:,} sums, each rounding done on the CPU", "muted"),
        ],
        [
            (f"  median {measured.median:.2g}   90% {measured.p90:.2g}   99% {measured.p99:.2g}   ", ""),
            (f"worst {measured.worst:.3g}", "strong"),
        ],
        *(
            [(f"  ≤ {bound:<9.2g}", ""), (bar(count / tallest, _BAR_CELLS), "accent"), (f" {count:,}", "")]
            for bound, count in measured.histogram
        ),
    ]
    if measured.overflows:
        lines.append([(f"  {measured.overflows:,} sums overflowed {reduction.accum}.", "error")])
    lines += [[], [("Machine epsilon", "heading")]]
    for entry in FORMATS:
        text = f"  {entry.name:<9} {entry.epsilon:<10.3g} 2^-{entry.fraction_bits}"
        lines.append([(text, "strong" if entry.name in used else "")])
    return lines
