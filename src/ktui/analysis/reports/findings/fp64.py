"""Double precision, which is often there by accident."""

from ktui.analysis.reports.findings.judging import SLOW_PERCENT, grade, worst_line
from ktui.analysis.reports.findings.registry import NotCollectedError, register_analyzer
from ktui.model.figures import format_value
from ktui.model.finding import Finding
from ktui.model.report import Launch

_NOTABLE_PERCENT = 5
_MIXED_SHARE = 0.1
_ACTIONS = {
    True: (
        "Unless the precision is needed, write constants as 0.5f rather than 0.5, and use float variables "
        "and functions such as expf."
    ),
    False: "If float is precise enough, it halves the bytes and runs on a faster pipe.",
}
"""By whether the data is narrower than the arithmetic."""


@register_analyzer("fp64", warps_only=True)
def inspect(launch: Launch) -> Finding | None:
    figures = launch.figures
    doubles, pipe = figures.get("fp64_instructions"), figures.get("fp64_percent")
    if doubles is None and (pipe or 0) < SLOW_PERCENT:
        raise NotCollectedError("instruction mix")
    if doubles == 0:
        return None
    evidence = []
    if doubles and figures.get("instructions"):
        evidence.append(f"fp64 arithmetic is {doubles / figures['instructions']:.0%} of the instructions.")
    if pipe is not None:
        evidence.append(f"The fp64 pipe is at {pipe:.0f}% of peak.")
    # Conversions run on a slower pipe than the arithmetic, so the fp64 pipe alone can look idle.
    conversions = figures.get("width_conversion_instructions")
    converting = figures.get("conversion_percent", 0)
    if conversions is None:
        mixed = converting > (pipe or 0) >= 1 and not figures.get("float_instructions", 0) > (doubles or 0)
    else:
        # Either they are a large part of the arithmetic, or much of what is loaded goes through one.
        widened = min(doubles or 0, figures.get("load_instructions") or doubles or 0)
        mixed = bool(doubles and conversions >= widened * _MIXED_SHARE)
    busy = pipe or 0
    if mixed:
        count = f"{format_value(conversions)} conversions" if conversions else "Conversions"
        evidence.append(f"{count} between float types keep their pipe at {converting:.0f}%.")
        if not conversions or (doubles or 0) >= conversions * _MIXED_SHARE:
            busy = max(busy, converting)
    if busy < _NOTABLE_PERCENT:
        return None
    # A kernel written wholly in doubles means it. That is worth a warning only when it is the limit.
    limiting = busy >= (launch.utilisation or 0) * (0.5 if mixed else 0.9)
    weight = busy / 100 * (1 if mixed else 0.4) * (1 if limiting else 0.1)
    return Finding(
        "fp64",
        grade(weight, mixed),
        "compute",
        "fp64 arithmetic on narrower data" if mixed else "fp64 arithmetic",
        _ACTIONS[mixed],
        tuple(evidence),
        worst_line(launch, lambda instruction: instruction.costs.get("fp64", 0)),
        weight,
        remedy="fp64/mixed" if mixed else "fp64/whole",
    )
