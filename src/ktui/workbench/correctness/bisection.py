"""The outcome of a search for the pass that breaks a kernel, in words and as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from ktui.analysis.passes.steps import steps_of
from ktui.model.kernel import Kernel
from ktui.model.simulation import Agreement, Inspected
from ktui.workbench.passes.queries import step_diff

NOT_SEEN = (
    "The simulator does not see code generation, the C++ templates, the device's compiler, fast maths, "
    "proxy fences, or races within a warp."
)


def bisections_record(answers: Sequence[tuple[Kernel, Inspected]]) -> dict[str, Any]:
    records = [bisection_record(kernel, answer) for kernel, answer in answers]
    first = next((record["first_wrong_pass"] for record in records if record["first_wrong_pass"]), None)
    return {"first_wrong_pass": first, "kernels": records}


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
        "device": _device_record(answer.agreement) if answer.agreement else None,
    }


def _device_record(agreement: Agreement) -> dict[str, Any]:
    return {
        "elements": agreement.elements,
        "difference": agreement.difference or None,
        "agrees_with": list(agreement.cures),
        "differs_with": list(agreement.tried),
        "not_compared": agreement.not_compared or None,
    }


_EMPTY: dict[str, Any] = {
    **dict.fromkeys(("first_wrong_pass", "number", "difference", "diff", "not_run", "device")),
    "also_suspect": [],
    "not_compared": [],
}


def bisection_lines(record: Mapping[str, Any]) -> list[str]:
    if record["not_run"]:
        return [f"Not bisected. {record['not_run']}"]
    if record["first_wrong_pass"] is None:
        on_device = _device_lines(record["device"]) if record["device"] else []
        unchanged = "No pass changes what the first and last blocks compute."
        return [unchanged, *record["not_compared"], *on_device, NOT_SEEN]
    lines = [f"The first pass whose IR differs is {record['first_wrong_pass']}.", record["difference"]]
    if suspects := ", ".join(record["also_suspect"]):
        lines.append(f"It may also be one of these just before it, whose IR could not be run: {suspects}.")
    return [*lines, *record["not_compared"]]


def is_wrong(record: Mapping[str, Any]) -> bool:
    return bool(record["first_wrong_pass"] or (record["device"] and record["device"]["difference"]))


def _device_lines(device: Mapping[str, Any]) -> list[str]:
    if device["not_compared"]:
        return [f"The device's outputs were not compared. {device['not_compared']}"]
    if not device["difference"]:
        return [f"The device agrees with the simulator, in the {device['elements']:,} elements compared."]
    lines = [f"But the device disagrees: {device['difference']}"]
    if cures := " or with ".join(device["agrees_with"]):
        lines.append(f"It agrees with {cures}. A race may also vanish by luck.")
    if tried := ", ".join(device["differs_with"]):
        lines.append(f"It still differs with each of: {tried}.")
    return lines
