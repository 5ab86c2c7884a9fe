"""The columns of the tables behind a trace's verdict: kernels, idle gaps and the matrix unit."""

import functools

from ktui.analysis.timeline.kernels import Gap, GpuWork, KernelTime
from ktui.analysis.timeline.matrix import Use
from ktui.model.kernel_names import short_names
from ktui.model.text import Span, bar
from ktui.model.timeline import Timeline
from ktui.ui.widgets.table import Column
from ktui.workbench.timeline import verdicts, wording

_BAR_CELLS = 6
_NAME_CELLS = 16

NamedUse = tuple[str, Use]


def kernel_columns(timeline: Timeline, gpu: GpuWork) -> list[Column[KernelTime]]:
    total = gpu.total or 1

    signatures = [timeline.sites[kernel.site].text for kernel in gpu.kernels]
    names_in = functools.lru_cache(4)(functools.partial(short_names, signatures))

    def abridged(kernel: KernelTime, cells: int) -> str:
        return names_in(cells)[timeline.sites[kernel.site].text]

    def mean(kernel: KernelTime) -> float:
        return kernel.total / max(kernel.count, 1)

    return [
        Column("Of kernels", lambda k: _share(k.total / total, "accent"), lambda k: k.total),
        Column("Kernel", lambda k: gpu.names[k.site], shrink_to=_NAME_CELLS, abridged=abridged),
        Column("Launches", lambda k: f"{k.count:,}", lambda k: k.count, right=True),
        Column("Total", lambda k: wording.figure(timeline, k.total), lambda k: k.total, right=True),
        Column("Mean", lambda k: wording.figure(timeline, mean(k)), mean, right=True),
    ]


def gap_columns(timeline: Timeline, gpu: GpuWork) -> list[Column[Gap]]:
    def name(event: int) -> str:
        return gpu.names[int(timeline.events.site[event])]

    return [
        Column(
            "Idle for", lambda gap: wording.figure(timeline, gap.length), lambda gap: gap.length, right=True
        ),
        Column(
            "From",
            lambda gap: wording.moment(timeline, gap.start),
            lambda gap: gap.start,
            right=True,
        ),
        Column("Device", lambda gap: gap.device, shrink_to=6),
        Column("After", lambda gap: name(gap.after), shrink_to=_NAME_CELLS),
        Column("Until", lambda gap: name(gap.before), shrink_to=_NAME_CELLS),
    ]


def matrix_columns() -> list[Column[NamedUse]]:
    return [
        Column("Matrix unit", lambda row: row[0]),
        Column("Busy", lambda row: _share(row[1].share, "tensor"), lambda row: row[1].share),
        Column("Of cycles", lambda row: f"{row[1].span:,}", lambda row: row[1].span, right=True),
        Column("Idle during", lambda row: ", ".join(verdicts.idle_phrases(row[1])), shrink_to=_NAME_CELLS),
    ]


def _share(share: float, role: str) -> list[Span]:
    return [(f"{share:>4.0%} ", ""), (bar(share, _BAR_CELLS), role)]
