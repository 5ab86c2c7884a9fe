"""Where the time went, in a whole timeline or in ranges of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ktui.analysis.timeline import totals as sums
from ktui.analysis.timeline.loops import Loop, find_loops
from ktui.model.task import Task
from ktui.model.timeline import Timeline, Totals
from ktui.workbench.timeline.waits import waits_by_site


@dataclass(frozen=True)
class Study:
    timeline: Timeline
    ranges: tuple[sums.Range, ...]
    totals: Totals
    summary: sums.RangeSummary
    each_range: tuple[sums.RangeSummary, ...]
    hotspots: Sequence[int]
    """Sites, the costliest first."""
    lines: Sequence[sums.SourceLine]
    loops: Sequence[Loop]
    waits: Mapping[int, tuple[int, ...]]
    """Loops and waits are those of the whole timeline."""


def study_trace(
    timeline: Timeline,
    ranges: Sequence[sums.Range] = (),
    task: Task | None = None,
    earlier: Study | None = None,
) -> Study:
    """An `earlier` study of the same timeline saves work."""
    task = task or Task()
    totals = sums.site_totals(timeline, ranges) if ranges else timeline.totals
    each = []
    for one in ranges if len(ranges) > 1 else ():
        task.check()
        each.append(sums.summarise(timeline, sums.site_totals(timeline, [one]), [one]))
    return Study(
        timeline,
        tuple(ranges),
        totals,
        sums.summarise(timeline, totals, ranges),
        tuple(each),
        sums.ranked_sites(timeline, totals),
        sums.source_lines(timeline, totals),
        earlier.loops if earlier else find_loops(timeline, task),
        earlier.waits if earlier else waits_by_site(timeline, task),
    )
