"""The outcome of a search for the pass that breaks a kernel, in words and as JSON."""

from collections.abc import Mapping
from typing import Any

from ktui.analysis.passes.steps import steps_of
from ktui.model.kernel import Kernel
from ktui.model.simulation import Inspected
from ktui.workbench.passes.queries import step_diff

NOT_SEEN = (
    "The simulator does not see code generation, the C++ templates, the device's compiler, fast maths, "
    "proxy fences, or races within a warp."
)


def bisection_record(kernel: Kernel, answer: Inspected) -> dict[str, Any]:
    """A pass that raises is the first wrong one, too."""
    found, failure = answer.bisection, kernel.error
    record: dict[str, Any] = {"name": kernel.name, "target": kernel.target, "evidence": "cpu-preview"}
    if failure and failure.pass_name:
        return {
            **record,
            **_EMPTY,
            "first_wrong_pass": failure.pass_name,
            "difference": f"It fails: {failure.message}",
        }
    if found is None:
        return {**record, **_EMPTY, "not_run": answer.refusal}
    named = (
        one
        for one in steps_of(kernel)
        if (one.name, one.occurrence) == (found.first_wrong_pass, found.occurrence)
    )
    step = next(named, None)
    return {
        **record,
        **_EMPTY,
        "first_wrong_pass": found.first_wrong_pass,
        "number": step.number if step else None,
        "difference": found.difference or None,
        "also_suspect": list(found.also_suspect),
        "not_compared": list(found.gaps),
        "diff": step_diff(step) if step else None,
    }


_EMPTY: dict[str, Any] = {
    **dict.fromkeys(("first_wrong_pass", "number", "difference", "diff", "not_run")),
    "also_suspect": [],
    "not_compared": [],
}


def bisection_lines(record: Mapping[str, Any]) -> list[str]:
    if record["not_run"]:
        return [f"Not bisected. {record['not_run']}"]
    if record["first_wrong_pass"] is None:
        return ["No pass changes what the first and last blocks compute.", *record["not_compared"], NOT_SEEN]
    lines = [f"The first pass whose IR differs is {record['first_wrong_pass']}.", record["difference"]]
    if suspects := ", ".join(record["also_suspect"]):
        lines.append(f"It may also be one of these just before it, whose IR could not be run: {suspects}.")
    return [*lines, *record["not_compared"]]
