"""The tables under the lanes."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ktui.analysis.timeline.compare import Change, compared
from ktui.analysis.timeline.loops import Loop
from ktui.analysis.timeline.totals import SourceLine
from ktui.model.text import Span, bar
from ktui.model.timeline import Timeline, Totals
from ktui.ui.panes.timeline.cells import GLYPHS
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.table import Column, TableView
from ktui.ui.widgets.tabs import Tabs
from ktui.workbench.traces import wording
from ktui.workbench.traces.study import Study

T = TypeVar("T")

_TEXT_CELLS = 20
_FILE_CELLS = 12
_BAR_CELLS = 6


class Tables(Tabs):
    def __init__(self) -> None:
        self.hotspots: TableView[int] = TableView([])
        self.listing: TableView[int] = TableView([])
        self.lines: TableView[SourceLine] = TableView([])
        self.waits: TableView[int] = TableView([])
        self.loops: TableView[Loop] = TableView([])
        self.iterations: TableView[int] = TableView([])
        self._loop: Loop | None = None
        self.changes: TableView[Change] = TableView([])
        self.summary, self.event, self.about = LineView(), LineView(), LineView()
        views: tuple[LineView, ...] = (
            self.hotspots,
            self.listing,
            self.lines,
            self.waits,
            self.loops,
            self.iterations,
        )
        titles = ("Hotspots", "Listing", "Source", "Waits", "Loops", "Iterations")
        others: dict[str, LineView] = {
            "Range": self.summary,
            "Event": self.event,
            "Changes": self.changes,
            "About": self.about,
        }
        super().__init__({**dict(zip(titles, views, strict=True)), **others})

    def fill(self, study: Study, sources: Mapping[str, str], fresh: bool) -> None:
        timeline, totals, keep = study.timeline, study.totals, not fresh
        sites = _site_columns(timeline, totals)
        share = _share(replace(timeline, totals=totals))
        has_causes = timeline.measures_stall and timeline.evidence != "instrumented"
        cause = [Column[int]("Cause", lambda i: timeline.sites[i].cause)] * has_causes
        self.hotspots.set_items(
            () if timeline.evidence == "estimated" else study.hotspots,
            columns=[share, *_site_columns(timeline, totals, brief=True), *cause],
            keep_position=False,
        )
        self.listing.set_items(range(len(timeline.sites)), columns=sites, keep_position=keep)
        self.lines.set_items(study.lines, columns=_line_columns(timeline, sources), keep_position=keep)
        waits = sorted(study.waits, key=lambda index: -totals.stall[index])
        self.waits.set_items(waits, columns=_wait_columns(study), keep_position=keep)
        self.loops.set_items(study.loops, columns=_loop_columns(timeline), keep_position=keep)
        if fresh:
            self.iterations.set_items([])
            self.changes.set_items([])
        self._offer()

    def show_iterations(self, timeline: Timeline, loop: Loop) -> None:
        self._loop, columns = loop, _iteration_columns(timeline, loop)
        self.iterations.set_items(range(len(loop.iterations)), columns=columns, keep_position=False)
        self._offer()
        self.show("Iterations", focus=True)

    def iteration_at(self, view: LineView) -> Any:
        """The `ITERATION` record that the cursor of a table stands for, if any."""
        index = self.iterations.current if view is self.iterations else None
        return None if self._loop is None or index is None else self._loop.iterations[index]

    def show_changes(self, changes: Sequence[Change], before: Timeline, after: Timeline) -> None:
        def number(title: str, value: Callable[[Change], int | None]) -> Column[Change]:
            return Column(title, lambda change: wording.figure(after, value(change)), value, right=True)

        def delta(change: Change) -> list[Span]:
            sign, role = ("+", "error") if change.delta > 0 else ("−", "good")
            return [(sign + wording.figure(after, abs(change.delta)), role)]

        cost = compared(after)[0]
        columns = [
            Column[Change]("Change", delta, lambda change: change.delta, right=True),
            number(f"Other {cost}", lambda change: change.before),
            number(f"This {cost}", lambda change: change.after),
            Column[Change](wording.site_name(after), lambda change: change.text, shrink_to=_TEXT_CELLS),
        ]
        self.changes.set_items(changes, columns=columns, keep_position=False)
        self._offer()
        self.show("Changes")

    def point_at(self, site: int) -> None:
        if isinstance(self.listing.items, range):
            self.listing.go_to(site)
        else:
            self.listing.select(lambda index: index == site)
        self.lines.select(lambda line: site in line.sites)

    def site_at(self, view: LineView) -> int | None:
        """The site that the cursor of a table stands for."""
        item = view.current if isinstance(view, TableView) and view is not self.iterations else None
        if isinstance(item, SourceLine):
            return item.sites[0]
        return item.head if isinstance(item, Loop) else item.after_site if isinstance(item, Change) else item

    def _offer(self) -> None:
        optional = (self.hotspots, self.lines, self.waits, self.loops, self.iterations, self.changes)
        self.offer(
            [
                title
                for title, view in self.views.items()
                if not any(view is o and not o.items for o in optional)
            ]
        )


def _figure(timeline: Timeline, title: str, value: Callable[[T], Any], count: bool = False) -> Column[T]:
    def cell(item: T) -> list[Span]:
        number = value(item)
        return [(f"{number:,.0f}" if count else wording.figure(timeline, number), "" if number else "muted")]

    return Column(title, cell, value, right=True)


def _figures(timeline: Timeline, value: Callable[[T, str], int], brief: bool = False) -> list[Column[T]]:
    def column(title: str, name: str) -> Column[T]:
        return _figure(timeline, title, lambda item: value(item, name), count=name == "hits")

    if timeline.unit == "samples":
        return [column("Samples", "hits"), column("Stalled", "stall")]
    if timeline.evidence == "estimated":
        return [column("Est. cycles", "latency")]
    if not timeline.measures_stall:
        return [column("Count", "hits"), column("Total", "latency")]
    if brief:
        return [column("Hits", "hits"), column("Stall", "stall")]
    idle = [column("Idle", "idle")] * (timeline.evidence != "instrumented")
    return [column("Hits", "hits"), column("Latency", "latency"), column("Stall", "stall"), *idle]


def _text(timeline: Timeline, index: int) -> list[Span]:
    site = timeline.sites[index]
    if site.heading:
        return [(site.text, "label")]
    name, space, rest = site.text.partition(" ")
    return [(f"{GLYPHS[site.kind]} {name}", site.kind), (space + rest[:400], "")]


def _site_columns(timeline: Timeline, totals: Totals, brief: bool = False) -> list[Column[int]]:
    sites = timeline.sites

    def figure(index: int, name: str) -> int:
        return int(getattr(totals, name)[index])

    columns = [Column[int]("#", lambda i: [(str(i), "address")], int, right=True)] * timeline.is_program
    columns.append(Column(wording.site_name(timeline), lambda i: _text(timeline, i), shrink_to=_TEXT_CELLS))
    columns += _figures(timeline, figure, brief)
    if any(site.source for site in sites):
        columns.append(Column("Source", lambda i: [(wording.short_source(sites[i], _FILE_CELLS), "muted")]))
    if not brief and any(site.address is not None for site in sites):
        columns.append(
            Column("Address", lambda i: [(wording.address(sites[i]), "address")], lambda i: sites[i].address)
        )
    return columns


def _share(timeline: Timeline) -> Column[int]:
    cost = timeline.cost
    total, most = max(1, int(cost.sum())), max(1, int(cost.max(initial=0)))
    role = "stall" if timeline.measures_stall else "accent"
    return Column(
        f"Of {wording.cost_name(timeline)}",
        lambda i: [(f"{cost[i] / total:>4.0%} ", ""), (bar(cost[i] / most, _BAR_CELLS), role)],
        lambda i: int(cost[i]),
    )


def _line_columns(timeline: Timeline, sources: Mapping[str, str]) -> list[Column[SourceLine]]:
    texts = {path: text.split("\n") for path, text in sources.items()}

    def figure(line: SourceLine, name: str) -> int:
        return int(getattr(line, name))

    def code(line: SourceLine) -> str | list[Span]:
        rows = texts.get(line.file, [])[line.line - 1 : line.line]
        return rows[0].strip() if rows else [(timeline.sites[line.sites[0]].text, "muted")]

    return [
        Column(
            "Line",
            lambda s: f"{posixpath.basename(s.file)}:{s.line}",
            lambda s: (s.file, s.line),
            shrink_to=16,
        ),
        *_figures(timeline, figure),
        Column("Code", code, shrink_to=10),
    ]


def _wait_columns(study: Study) -> list[Column[int]]:
    timeline = study.timeline
    stall: list[Column[int]] = [_figure(timeline, "Stall", lambda i: int(study.totals.stall[i]))]
    return [
        Column("#", lambda i: [(str(i), "address")], int, right=True),
        Column("Wait", lambda i: _text(timeline, i), shrink_to=_TEXT_CELLS),
        *stall * timeline.measures_stall,
        Column("Waits on", lambda i: wording.site_list(timeline, study.waits[i])),
    ]


def _loop_columns(timeline: Timeline) -> list[Column[Loop]]:
    def over(title: str, field: str, how: str) -> Column[Loop]:
        return _figure(timeline, title, lambda loop: round(getattr(loop.iterations[field], how)()))

    return [
        Column("Rows", lambda loop: f"{loop.head}–{loop.tail}", lambda loop: loop.head),
        _figure(timeline, "Iterations", lambda loop: len(loop.iterations), count=True),
        over("Mean", "duration", "mean"),
        over("Least", "duration", "min"),
        over("Most", "duration", "max"),
        over("Stall each", "stall", "mean"),
        over("Events each", "events", "mean"),
        Column("Starts with", lambda loop: _text(timeline, loop.head), shrink_to=8),
    ]


def _iteration_columns(timeline: Timeline, loop: Loop) -> list[Column[int]]:
    def field(title: str, name: str, origin: int = 0) -> Column[int]:
        return _figure(timeline, title, lambda row: int(loop.iterations[name][row]) - origin)

    return [
        Column("Lane", lambda row: wording.lane_name(timeline, int(loop.iterations["event"][row]))),
        field("Iteration", "number"),
        field("Start", "start", timeline.begin),
        field("Cycles", "duration"),
        field("Stall", "stall"),
        field("Events", "events"),
    ]
