"""Turns what a host reports about a config into its row."""

from dataclasses import replace
from typing import Any

from ktui.analysis.kernel.tile_paths import stages_of
from ktui.model.kernel import Check, Kernel, OutputCheck, Timing
from ktui.model.text import plural
from ktui.model.tuning import Trial
from ktui.vendors import all_targets, find_vendor
from ktui.vendors.features.occupancy import Occupancy
from ktui.workbench.kernel.kernel_events import KernelEvents

Report = dict[str, Any]

BUILD_SECONDS = 300.0
AGREES_WITH_BASELINE = "It agrees with the baseline, which has no check that a sweep can repeat."
_NOT_AGAINST_REFERENCE = {
    "baseline": "is compared only with the baseline",
    None: "is not compared, since it has another shape than the baseline's",
}


def after_build(trial: Trial, kernel: Kernel, report: Report) -> Trial:
    """`compiled` if it is fit to run. `kernel` is the script's own build of it."""
    if report.get("usage"):
        trial = _with_resources(trial, kernel, report)
    trial = replace(trial, fingerprint=report.get("generated", ""))
    if not report.get("fits", True):
        return replace(trial, status="too-large", cause=report["error"]["message"])
    if report.get("timeout"):
        return replace(trial, status="timeout", cause=f"The compiler was killed after {BUILD_SECONDS:g} s.")
    if error := report.get("error"):
        return replace(
            trial, status="compile-error", cause=_headline(error["message"]), line=error.get("line")
        )
    if trial.occupancy == 0:
        cause = f"Not one block fits on {kernel.target}: it is limited by {trial.occupancy_limit}."
        return replace(trial, status="too-large", cause=cause)
    return replace(trial, status="compiled")


def after_run(trial: Trial, report: Report, has_reference: bool) -> Trial:
    if "not_run" in report:
        return replace(trial, status="compiled", evidence="compiled", cause=report["not_run"])
    if "fault" in report:
        return replace(trial, status="crash", cause=_headline(report["fault"]))
    found = report["check"]
    counts = {name: found.get(name) for name in ("mismatches", "elements", "max_abs_error", "rtol", "atol")}
    # With no reference at all, what the host calls one is the baseline.
    against = {
        one["name"]: one["against"] and (one["against"] if has_reference else "baseline")
        for one in found["outputs"]
    }
    wrong = [one["name"] for one in found["outputs"] if one["wrong"]]
    outputs = tuple(
        OutputCheck(name, "fail" if name in wrong else "pass" if other == "reference" else "unchecked")
        for name, other in against.items()
    )
    if wrong:
        other = f"the {against[wrong[0]]}" + (" on generated inputs" if report["generated"] else "")
        cause = f"{found['mismatches']:,} of {plural(found['elements'], 'element')} differ from {other}"
        cause += f", in {', '.join(wrong)}" if len(against) > 1 else ""
        cause += f"; {found['not_finite']:,} are NaN, Inf or never written." if found["not_finite"] else "."
        return replace(trial, status="wrong", check=Check("fail", **counts, outputs=outputs), cause=cause)
    left_out = tuple(
        f"{name} {_NOT_AGAINST_REFERENCE[other]}" for name, other in against.items() if other != "reference"
    )
    check = Check(**counts, reason=AGREES_WITH_BASELINE, outputs=outputs)
    if has_reference:
        check = Check("partial" if left_out else "pass", **counts, outputs=outputs, left_out=left_out)
    timing = Timing(**report["timing"]) if "timing" in report else None
    return replace(trial, status="ok", check=check, timing=timing)


def _with_resources(trial: Trial, kernel: Kernel, report: Report) -> Trial:
    fields = {"index": 0, "name": kernel.name, "target": kernel.target, "arguments": {}, "configs": ()}
    events = KernelEvents({**fields, "tiles": report["tiles"]}, str)
    events.lowered({"text": "", "lines": ()}, report["usage"])
    resources = replace(events.kernel.resources, **report.get("counts", {}))
    buffers = tuple(
        replace(buffer, stages=stages_of(buffer, report.get("staged_ir", "")))
        for buffer in events.kernel.buffers
        if buffer.space != "global"
    )
    trial = replace(trial, resources=resources, buffers=buffers)
    vendor = next(
        (find_vendor(target.vendor) for target in all_targets() if target.name == kernel.target), None
    )
    if vendor and vendor.has(Occupancy) and resources.threads:
        estimate = vendor.feature(Occupancy).estimate
        residency = estimate(
            kernel.target, resources.threads, resources.registers or 1, resources.shared_bytes or 0
        )
        if residency and resources.registers is None and residency.blocks:
            # Without a compiler the registers are unknown, and may allow fewer blocks.
            return replace(trial, occupancy_limit=f"at most {residency.fraction:.0%}")
        if residency:
            return replace(trial, occupancy=residency.fraction, occupancy_limit=residency.limited_by)
    return trial


def _headline(message: str) -> str:
    return message.strip().partition("\n")[0][:400]
