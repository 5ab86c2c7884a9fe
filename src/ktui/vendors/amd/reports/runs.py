"""Tells the processes of one run from separate runs, which rocprofv3 writes to a folder in the same way."""

from collections.abc import Iterable, Mapping

from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.text import format_seconds
from ktui.vendors.amd.reports.tables import Table

_PAUSE_NS = 500_000_000
"""Ending a program under the profiler and starting the next takes longer than this."""
_NAMED_FILES = 8


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:_NAMED_FILES]) + (", …" if len(names) > _NAMED_FILES else "")


def require_one_run(folder: Location, tables: Mapping[str, Table]) -> None:
    """Raises an error unless the tables' dispatches ran at about the same time."""
    spans = sorted(filter(None, map(_span, tables.values())))
    reached = spans[0][1] if spans else 0
    for start, end in spans:
        if start - reached > _PAUSE_NS:
            pause = format_seconds((start - reached) / 1e9)
            raise InputError(f"{folder} holds several runs, {pause} apart.", f"Open one: {listed(tables)}.")
        reached = max(reached, end)


def _span(table: Table) -> tuple[int, int] | None:
    span = None
    for cells in table.select("Start_Timestamp", "End_Timestamp"):
        start, end = map(table.time, cells)
        if start and end:
            span = (min(span[0], start), max(span[1], end)) if span else (start, end)
    return span
