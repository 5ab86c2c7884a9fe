"""Turns what a host reports about a config into its row."""

from dataclasses import replace

from ktui.model.kernel import Check, OutputCheck
from ktui.model.sweep_events import ConfigBuilt, Ran
from ktui.model.text import plural
from ktui.model.tuning import Trial
from ktui.vendors import find_vendor, known_target
from ktui.vendors.features.occupancy import Occupancy

BUILD_SECONDS = 300.0
AGREES_WITH_BASELINE = "It agrees with the baseline, which has no check that a sweep can repeat."
_NOT_AGAINST_REFERENCE = {
    "baseline": "is compared only with the baseline",
    None: "is not compared, since it has another shape than the baseline's",
}


def after_build(trial: Trial, target: str, report: ConfigBuilt) -> Trial:
    """The status becomes `compiled` if the config is fit to run."""
    trial = replace(trial, fingerprint=report.generated)
    if report.resources:
        trial = _with_occupancy(replace(trial, resources=report.resources, buffers=report.buffers), target)
    if report.timed_out:
        return replace(trial, status="timeout", cause=f"The compiler was killed after {BUILD_SECONDS:g} s.")
    if report.error and not report.fits:
        return replace(trial, status="too-large", cause=report.error.message)
    if report.error:
        return replace(
            trial, status="compile-error", cause=_headline(report.error.message), line=report.error.line
        )
    if trial.occupancy == 0:
        cause = f"Not one block fits on {target}: it is limited by {trial.occupancy_limit}."
        return replace(trial, status="too-large", cause=cause)
    return replace(trial, status="compiled")


def after_run(trial: Trial, ran: Ran, has_reference: bool) -> Trial:
    if ran.not_run:
        return replace(trial, status="compiled", evidence="compiled", cause=ran.not_run)
    if ran.check is None:
        return replace(trial, status="crash", cause=_headline(ran.fault))
    found = ran.check
    # With no reference at all, what the host calls one is the baseline.
    against = {
        one.name: one.against and (one.against if has_reference else "baseline") for one in found.outputs
    }
    wrong = [one.name for one in found.outputs if one.is_wrong]
    outputs = tuple(
        OutputCheck(name, "fail" if name in wrong else "pass" if other == "reference" else "unchecked")
        for name, other in against.items()
    )
    # The largest finite error would make an output of NaNs look exact.
    error = None if found.not_finite else found.max_abs_error
    check = Check(
        "unchecked", found.mismatches, found.elements, error, found.rtol, found.atol, outputs=outputs
    )
    if wrong:
        other = f"the {against[wrong[0]]}" + (" on generated inputs" if ran.on_generated_inputs else "")
        cause = f"{found.mismatches:,} of {plural(found.elements, 'element')} differ from {other}"
        cause += f", in {', '.join(wrong)}" if len(against) > 1 else ""
        cause += f"; {found.not_finite:,} are NaN, Inf or never written." if found.not_finite else "."
        return replace(trial, status="wrong", check=replace(check, status="fail"), cause=cause)
    left_out = tuple(
        f"{name} {_NOT_AGAINST_REFERENCE[other]}" for name, other in against.items() if other != "reference"
    )
    if has_reference:
        check = replace(check, status="partial" if left_out else "pass", left_out=left_out)
    else:
        check = replace(check, reason=AGREES_WITH_BASELINE)
    return replace(trial, status="ok", check=check, timing=ran.timing)


def _with_occupancy(trial: Trial, target: str) -> Trial:
    resources = trial.resources
    known = known_target(target)
    vendor = find_vendor(known.vendor) if known else None
    if vendor and vendor.has(Occupancy) and resources.threads:
        estimate = vendor.feature(Occupancy).estimate
        residency = estimate(target, resources.threads, resources.registers or 1, resources.shared_bytes or 0)
        if residency and resources.registers is None and residency.blocks:
            # Without a compiler the registers are unknown, and may allow fewer blocks.
            return replace(trial, occupancy_limit=f"at most {residency.fraction:.0%}")
        if residency:
            return replace(trial, occupancy=residency.fraction, occupancy_limit=residency.limited_by)
    return trial


def _headline(message: str) -> str:
    return message.strip().partition("\n")[0][:400]
