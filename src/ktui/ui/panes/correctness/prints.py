"""What a kernel printed: a list of groups above, and the chosen one's grids, or the whole log, below."""

import bisect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np
from textual.containers import Vertical
from textual.widget import Widget

from ktui.analysis.correctness.print_grids import GRID_LIMIT, Grid, grids
from ktui.model.prints import Message, PrintGroup, Prints
from ktui.model.text import Span, plural
from ktui.ui.shell.background import Background
from ktui.ui.shell.base_app import app_of
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import LineSource
from ktui.ui.widgets.table import Column, TableView
from ktui.ui.widgets.text import SpanText
from ktui.ui.widgets.wrapping import WrappedLines, paragraph
from ktui.workbench.correctness.prints import LogFile

Entry = PrintGroup | Message

_LIST_ROWS = 8


def _title(entry: Entry) -> list[Span]:
    if isinstance(entry, PrintGroup):
        return [(entry.message, "")]
    return [(f"✗ {entry.text}", "error")] if entry.is_assertion else [(entry.text, "muted")]


def _where(entry: Entry) -> str:
    return entry.block if isinstance(entry, PrintGroup) else f"line {entry.line}" if entry.line else ""


def _count(entry: Entry) -> int:
    return len(entry.values) if isinstance(entry, PrintGroup) else entry.count


_COLUMNS: list[Column[Entry]] = [
    Column("message", _title, shrink_to=12),
    Column("block", _where),
    Column("buffer", lambda entry: getattr(entry, "buffer", ""), shrink_to=8),
    Column("type", lambda entry: getattr(entry, "dtype", "")),
    Column("count", lambda entry: f"{_count(entry):,}", _count, right=True),
]


def _number(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 2**53 else f"{value:.6g}"


class _GridLines(LineSource):
    def __init__(self, group: PrintGroup, found: Sequence[Grid]) -> None:
        self._grids = found
        self._starts = [0, *itertools.accumulate(grid.rows + bool(grid.title) for grid in found)]
        values = np.asarray(group.values)
        finite = values[np.isfinite(values)]
        extremes = [float(finite.min()), float(finite.max())] if len(finite) else []
        self._cell = max(3, *(len(_number(value)) for value in (*values[:512].tolist(), *extremes))) + 1
        self._digits = len(str(max(int(grid.indexes[-1]) for grid in found)))
        self.summary = "index" if group.buffer else "thread"
        self.summary = f"By {self.summary}" + (
            f", from {' to '.join(map(_number, extremes))}" if extremes else ""
        )
        if len(finite) < len(values):
            self.summary += f", {len(values) - len(finite):,} NaN or Inf"
        if len(found) == GRID_LIMIT:
            self.summary += f", the first {GRID_LIMIT:,} printings"

    def __len__(self) -> int:
        return self._starts[-1]

    def header(self) -> Sequence[Span]:
        columns = min(self._grids[0].width, max(int(grid.indexes[-1]) for grid in self._grids) + 1)
        return [(" " * (self._digits + 1) + "".join(f"{f'+{i}':>{self._cell}}" for i in range(columns)), "")]

    def spans(self, row: int) -> Sequence[Span]:
        number = bisect.bisect_right(self._starts, row) - 1
        grid = self._grids[number]
        row -= self._starts[number] + bool(grid.title)
        if row < 0:
            return [(grid.title, "accent")]
        return [(f"{row * grid.width:>{self._digits}}│", "muted"), *map(self._span, grid.row(row))]

    def _span(self, value: float | None) -> Span:
        text = "·" if value is None else _number(value)
        return f" {text}".rjust(self._cell), "muted" if not value else "" if np.isfinite(
            value
        ) else "error bold"


class _LogLines(LineSource):
    def __init__(self, log: LogFile) -> None:
        self._log = log

    def __len__(self) -> int:
        return len(self._log)

    def spans(self, row: int) -> Sequence[Span]:
        return [(self._log.line(row), "")]

    def gutter(self, row: int) -> Sequence[Span]:
        return [(f"{row + 1:>{len(str(len(self._log)))}} ", "muted")]


class PrintsView(Vertical):
    scope: ClassVar[str] = "prints"
    DEFAULT_CSS = """
    PrintsView > TableView { max-height: 40%; }
    PrintsView > SpanText { max-height: 2; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.table = TableView(_COLUMNS)
        self._caption = SpanText()
        self._below = LineView()
        self._footer = SpanText()
        self._background = Background(self)
        self._prints = Prints()
        self._shapes: Mapping[str, Sequence[int]] = {}
        self._showing_log = False

    def compose(self) -> Iterable[Widget]:
        yield from (self.table, self._caption, self._below, self._footer)

    def show(self, prints: Prints, shapes: Mapping[str, Sequence[int]], evidence: str) -> None:
        """`shapes` are those of the kernel's buffers, by name."""
        self._prints, self._shapes, self._showing_log = prints, shapes, False
        failures = [message for message in prints.messages if message.is_assertion]
        entries: list[Entry] = [
            *failures,
            *prints.groups,
            *(m for m in prints.messages if not m.is_assertion),
        ]
        self.table.styles.height = min(_LIST_ROWS, len(entries)) + 1
        self.table.set_items(entries, keep_position=False)
        left_out = f" ({prints.left_out:,} only in the log)" if prints.left_out else ""
        self._footer.show(
            [
                (f"{plural(prints.lines, 'line')}{left_out}  ", ""),
                (evidence, "accent"),
                (f"  {app_of(self).keymap.label('view')} shows the log: {prints.log}", "muted"),
            ]
        )
        self._show_entry()

    def action_view(self) -> None:
        self._showing_log, path = not self._showing_log, self._prints.log
        if not (self._showing_log and path):
            self._show_entry()
            self.table.focus()
            return
        self._caption.show([("The whole log", "heading")])
        self._background.start("", lambda task: _LogLines(LogFile(path, task)), self._below.show, self._warn)
        self._below.focus()

    def on_line_view_moved(self, moved: LineView.Moved) -> None:
        if moved.view is self.table:
            self._showing_log = False
            self._show_entry()

    def on_line_view_chosen(self, chosen: LineView.Chosen) -> None:
        if chosen.view is self.table and isinstance(self.table.current, PrintGroup):
            self._below.focus()

    def on_unmount(self) -> None:
        self._background.close()

    def _show_entry(self) -> None:
        entry = self.table.current
        if isinstance(entry, PrintGroup):
            shape = self._shapes.get(entry.buffer, ())
            self._background.start(
                "", lambda _: _GridLines(entry, grids(entry, shape)), self._show_grids, self._warn
            )
            return
        self._background.cancel("main")
        if entry is None:
            self._caption.show([("Nothing was printed.", "muted")])
            self._below.show(WrappedLines([]))
            return
        what = (
            f"Failed {plural(entry.count, 'time')}"
            if entry.is_assertion
            else f"Printed {plural(entry.count, 'time')}"
        )
        self._caption.show([(what + (f" at {entry.file}:{entry.line}" if entry.line else ""), "heading")])
        self._below.show(WrappedLines([paragraph(entry.text)]))

    def _show_grids(self, lines: _GridLines) -> None:
        self._caption.show([(lines.summary, "")])
        self._below.show(lines)

    def _warn(self, error: Exception) -> None:
        app_of(self).say(str(error), "warning")
