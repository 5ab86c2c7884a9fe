"""Draws a kernel's curve over sizes: at each, a bar for the kernel and one for each rival."""

from collections.abc import Iterator

from ktui.model.kernel import Check, CurvePoint, Kernel
from ktui.model.text import Span, bar, format_seconds
from ktui.workbench.kernel.summary import check_mark
from ktui.workbench.speed.wording import rate

_BAR_CELLS = 20
_NAME_CELLS = 16


def curve_lines(kernel: Kernel) -> list[list[Span]]:
    if not kernel.curve:
        return [[(f"No curve: {kernel.no_curve}", "warning")]] if kernel.no_curve else []
    names = [
        kernel.name,
        *(rival.name for point in kernel.curve for rival in point.rivals if rival.median_ms),
    ]
    width = min(_NAME_CELLS, max(map(len, names)))
    lines = [line for point in kernel.curve for line in _point_lines(kernel.name, point, width)]
    unfair = {
        (one.name, one.caveat)
        for point in kernel.curve
        for one in point.rivals
        if one.median_ms and one.caveat
    }
    lines.append([("A longer bar is faster. Each size has its own scale, and generated inputs.", "muted")])
    return [*lines, *([(f"{name} is no fair rival: {caveat}.", "muted")] for name, caveat in sorted(unfair))]


def _point_lines(name: str, point: CurvePoint, width: int) -> Iterator[list[Span]]:
    timing = point.timing
    if timing is None:
        yield [
            (f"{point.label}  ", "heading"),
            (f"not run: {point.not_run.partition(chr(10))[0]}", "warning"),
        ]
        return
    yield [(f"{point.label}  ", "heading"), check_mark(Check(point.check))]
    rivals = [
        (one.name, one.median_ms, "muted" if one.caveat else "memory")
        for one in point.rivals
        if one.median_ms
    ]
    entrants = [(name, timing.median_ms, "accent"), *rivals]
    fastest = min(ms for _, ms, _ in entrants)
    for place, (title, ms, role) in enumerate(entrants):
        remark = f"{timing.median_ms / ms:.2f}× its time" if place else rate(timing, None)
        yield [
            (f"  {title[:width]:<{width}} {format_seconds(ms / 1e3):>8} ", "" if place else "strong"),
            (bar(fastest / ms, _BAR_CELLS), role),
            (f" {remark}", "muted"),
        ]
