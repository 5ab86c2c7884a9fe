"""The steps of tuning: as a strip, and as a page that says what each does and found."""

from collections.abc import Callable, Mapping

from ktui.model.text import Span
from ktui.model.tuning import STEPS, Step, StepName
from ktui.ui.widgets.wrapping import Line, paragraph

KeyOf = Callable[[str], str]

ACTION_OF: Mapping[StepName, str] = {
    "baseline": "run",
    "check": "tune.check",
    "pipeline": "tune.pipeline",
    "autotune": "tune.autotune",
    "profile": "profile",
    "freeze": "tune.freeze",
}
_PURPOSES: Mapping[StepName, str] = {
    "baseline": "Run the script as it is; check and time its kernel.",
    "check": "Check at a small and at a ragged shape.",
    "pipeline": "Try depths of the pipeline.",
    "autotune": "Sweep a space of configs for the fastest that is right.",
    "profile": "Add profiler counters to rows of the sweep.",
    "freeze": "Write the best config for each shape as a module.",
}
_AIDS = (
    ("tune.why", "why", "Name the pattern of a mismatch, and map it."),
    ("tune.unpipelined", "plain loops", "Rerun the same inputs with pipelining off."),
    ("tune.sanitize", "sanitizer", "Look for bad accesses and races, by line."),
    ("build", "will it fit", "Compile every config; needs no device."),
)


def _mark(step: Step | None) -> Span:
    return ("○", "muted") if step is None else ("✓", "good") if step.passed else ("✗", "error")


def strip(steps: Mapping[str, Step], key: KeyOf) -> list[Span]:
    spans: list[Span] = []
    for name in STEPS:
        mark, role = _mark(steps.get(name))
        spans += [(key(ACTION_OF[name]), "key"), (f" {mark} {name}", role), ("  ", "")]
    return spans[:-1]


def page(steps: Mapping[str, Step], key: KeyOf) -> list[Line]:
    lines: list[Line] = []
    for name in STEPS:
        step = steps.get(name)
        mark, role = _mark(step)
        found: Span = (step.detail, "") if step else (_PURPOSES[name], "muted")
        lines.append([(f"{key(ACTION_OF[name])} ", "key"), (f"{mark} {name:<11}", role), found])
    lines += [[], paragraph("On the way", "heading")]
    return lines + [[(f"{key(a)} ", "key"), (f"{name:<13}", ""), (text, "muted")] for a, name, text in _AIDS]
