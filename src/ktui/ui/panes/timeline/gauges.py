"""The rows around the lanes: minimap, ruler, curves, links and legend."""

import math
from collections.abc import Sequence

import numpy as np

from ktui.analysis.timeline import coverage
from ktui.analysis.timeline.clock import CurveMeans, seconds_at
from ktui.analysis.timeline.layout import OVERVIEW_BINS, Layout
from ktui.model.text import HEIGHTS, Span
from ktui.model.timeline import KINDS, Timeline
from ktui.ui.panes.timeline.cells import IDLE, LOOKS, Cells
from ktui.ui.panes.timeline.viewport import Viewport

_LEVELS = HEIGHTS[1:]
_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
_STATE_NAMES = (*("LDS" if kind == "lds" else kind for kind in KINDS), "waiting", "stalled")
_LINKS_TRIED = 600


def minimap(layout: Layout, view: Viewport, limits: tuple[int, int]) -> Cells:
    """Height is how much executes, and colour what takes most time. Brackets hold the part in view."""
    timeline = layout.drawn
    sums = np.vstack([np.zeros(coverage.HIDDEN), layout.overview.cumsum(axis=0)])
    at = np.linspace(0, OVERVIEW_BINS * (limits[1] - limits[0]) / max(1, timeline.span), view.width + 1)
    times = np.diff([np.interp(at, np.arange(OVERVIEW_BINS + 1), column) for column in sums.T]).T
    executing = times[:, : coverage.WAITING].sum(axis=1)
    levels = (executing / max(executing.max(), 1e-9) * (len(_LEVELS) - 1)).round().astype(int)
    cells = Cells(
        [
            _LEVELS[level] if any_time else " "
            for level, any_time in zip(levels, times.sum(axis=1), strict=True)
        ],
        [LOOKS[state][1].removesuffix(" reverse") for state in times.argmax(axis=1)],
    )
    inside = view.fitted(*limits).cells(view.left, view.right)
    if 0 < len(inside) < view.width:
        cells.restyle(inside, "selection", add=True)
        cells.write(inside.start - 1, "[", "strong")
        cells.write(inside.stop, "]", "strong")
    return cells


def ruler(timeline: Timeline, view: Viewport, in_time: bool) -> Cells:
    """Counts from the start of the trace."""
    values = view.edges - timeline.begin
    if timeline.unit == "ns":
        values = values * 1e-9
    elif in_time and timeline.clock:
        values = seconds_at(timeline.clock, view.edges) - seconds_at(timeline.clock, np.array(timeline.begin))
    timed = timeline.unit == "ns" or (in_time and timeline.clock is not None)
    per_cell = max(float(values[-1] - values[0]) / view.width, 1e-18)
    size, unit = (
        next((pair for pair in _TIME_UNITS if values[-1] >= pair[0]), _TIME_UNITS[-1]) if timed else (1, "")
    )
    digits = (
        len(f"{values[-1] / size:,.0f}") + max(0, -math.floor(math.log10(per_cell * 10 / size))) + len(unit)
    )
    least = max(per_cell * (digits + 6), 0 if timed else 1)
    decade = 10.0 ** math.floor(math.log10(least))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)
    decimals = max(0, -math.floor(math.log10(step / size) + 1e-9))
    cells = Cells.blank(view.width, "─", "rule")
    for tick in range(math.ceil(values[0] / step - 1e-9), math.floor(values[-1] / step) + 1):
        cell = max(0, int(values.searchsorted(tick * step + per_cell * 1e-6)) - 1)
        label = f"┬{tick * step / size:,.{decimals}f}{unit}"
        cells.write(cell, label if cell + len(label) <= view.width else "┬", "muted")
    return cells


def curve(means: CurveMeans, view: Viewport, from_zero: bool) -> Cells:
    low = min(0.0, means.low) if from_zero else means.low
    fractions = (means.between(view.edges) - low) / (means.high - low or 1)
    if means.high == low:
        fractions += 0.5 * bool(low)
    levels = (
        np.ceil(np.nan_to_num(fractions, nan=-1) * len(_LEVELS) - 1e-6).clip(-1, len(_LEVELS)).astype(int)
    )
    floor = " " if from_zero else _LEVELS[0]
    return Cells(
        [f"{floor}{_LEVELS} "[level] for level in levels], ["heat-1" if from_zero else "good"] * view.width
    )


def link_rows(layout: Layout, view: Viewport, current: int | None, count: int) -> tuple[list[Cells], int]:
    """Lines from each branch or wait to its targets, the current one on top. Also how many found no room."""
    timeline = layout.base
    links, events = timeline.links, timeline.events
    at = ((events.start[links] + events.duration[links] / 2 - view.left) // view.scale).astype(np.int64)
    # A line that only passes through says nothing.
    seen = ((at >= 0) & (at < view.width)).any(axis=1) & layout.kept[events.site[links[:, 0]]]
    seen &= at[:, 0] != at[:, 1]
    groups: dict[int, list[int]] = {}
    for source, (from_cell, to_cell) in zip(links[seen, 0].tolist(), at[seen].tolist(), strict=True):
        groups.setdefault(source, [from_cell]).append(to_cell)
    pointed = set(links[(links == current).any(axis=1), 0].tolist())
    kinds = {source: timeline.sites[events.site[source]].kind for source in groups}
    order = sorted(groups, key=lambda s: (s not in pointed, max(groups[s]) - min(groups[s])))
    rows, taken, drawn = [Cells.blank(view.width) for _ in range(count)], [0] * count, 0
    for source in order[:_LINKS_TRIED]:
        from_cell, *targets = ends = groups[source]
        low, high = max(0, min(ends)), min(view.width - 1, max(ends))
        bits = (1 << high + 1) - (1 << low)
        free = next((row for row in range(count) if not taken[row] & bits), None)
        if free is not None:
            taken[free], drawn = taken[free] | bits, drawn + 1
            role = "strong" if source in pointed else kinds[source]
            rows[free].write(low, ("┄" if kinds[source] == "wait" else "─") * (high - low + 1), role)
            for cell in targets:
                rows[free].write(cell, "↑", role)
            rows[free].write(from_cell, "╯" if from_cell > targets[0] else "╰", role)
    return rows, len(groups) - drawn


def legend(layout: Layout) -> Sequence[Span]:
    spans: list[Span] = []
    for state in np.flatnonzero(layout.overview.any(axis=0)).tolist():
        spans += [LOOKS[state], (f" {_STATE_NAMES[state]} ", "muted")]
    return [*spans, LOOKS[IDLE], (" idle", "muted")] if layout.drawn.waves else spans
