"""`code.json`: the listing of a decoded trace, and the totals of PC sampling."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import msgspec
import numpy as np

from ktui.model.timeline import Site, Timeline, Totals
from ktui.vendors.amd.traces.sites import instruction_site

_OLD_LABEL = 100
_STALL_REASONS = (
    *(
        "no reason given",
        "instruction fetch",
        "ALU dependency",
        "memory counter wait",
        "internal instruction",
    ),
    *("barrier", "another wave issued", "pipe busy", "other wait", "sleep"),
)

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**48)]


class Row(msgspec.Struct, array_like=True, gc=False):
    text: str
    category: Any = 0
    number: Any = 0
    source: str | None = None
    code_object: Any = 0
    address: int = 0
    hits: Any = 0
    latency: Any = 0
    stall: Any = 0
    idle: Any = 0
    samples_issued: _Count = 0
    samples_stalled: _Count = 0
    stall_reasons: tuple[_Count, ...] = ()


class CodeFile(msgspec.Struct):
    code: list[Row] | None = None


def read_sites(rows: Sequence[Row], before_v3: bool) -> list[Site]:
    """Before version 3 the rows hold labels too, and line numbers in place of addresses."""
    sites = []
    for row in rows:
        address = None if before_v3 else row.address
        if row.text.startswith(";") or (before_v3 and row.category == _OLD_LABEL):
            sites.append(Site(row.text.removeprefix(";").strip(), address=address, heading=True))
        else:
            sites.append(instruction_site(row.text.strip(), address, row.source or ""))
    return sites


def sampled(timeline: Timeline, rows: Sequence[Row]) -> Timeline:
    sites = read_sites(rows, before_v3=False)
    for index, row in enumerate(rows):
        reasons = row.stall_reasons[: len(_STALL_REASONS)]
        if any(reasons):
            sites[index] = sites[index]._replace(cause=_STALL_REASONS[reasons.index(max(reasons))])
    stalled = np.array([row.samples_stalled for row in rows], np.int64)
    samples = stalled + np.array([row.samples_issued for row in rows], np.int64)
    return replace(
        timeline,
        origin=timeline.origin.replace("thread trace", "PC sampling"),
        unit="samples",
        sites=tuple(sites),
        totals=Totals(samples, samples, stalled, np.zeros_like(samples), np.zeros_like(samples)),
        notes=(
            "PC sampling has counts and no times, so there are no lanes. A row's cause is its commonest.",
        ),
    )
