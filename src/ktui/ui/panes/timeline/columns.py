"""The Columns tab: time runs down, with a column for each of a few neighbouring lanes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from textual.message import Message

from ktui.analysis.timeline.columns import Columns
from ktui.model.text import Span
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import LineSource, fit
from ktui.workbench.timeline import wording
from ktui.workbench.timeline.study import Study

_TIME_CELLS = 10
_LEAST_CELLS, _AMPLE_CELLS = 32, 48


def column_count(width: int) -> int:
    """Two waves show how they take turns, which is worth cutting some operands for."""
    room = width - _TIME_CELLS
    return max(1, min(2, room // _LEAST_CELLS), room // _AMPLE_CELLS)


class ColumnRows(LineSource):
    def __init__(self, study: Study, columns: Columns) -> None:
        self.study, self.columns = study, columns
        self._digits = max(len(study.timeline.unit), len(f"{study.timeline.span:,}"))
        self._cells = _LEAST_CELLS

    def __len__(self) -> int:
        return len(self.columns)

    def resize(self, width: int) -> None:
        self._cells = max(4, (width - self._digits - 1) // len(self.columns.lanes))

    def header(self) -> Sequence[Span]:
        names = ([(lane.name, "")] for lane in self.columns.lanes)
        return [(f"{self.study.timeline.unit:>{self._digits}} ", ""), *self._join(names)]

    def gutter(self, row: int) -> Sequence[Span]:
        return [(f"{self.columns.times[row] - self.study.timeline.begin:>{self._digits},} ", "muted")]

    def spans(self, row: int) -> Sequence[Span]:
        cells = range(len(self.columns.lanes))
        return self._join(wording.column_cell(self.study, self.columns, row, column) for column in cells)

    def _join(self, cells: Iterable[Sequence[Span]]) -> list[Span]:
        return [span for cell in cells for span in (*fit(cell, self._cells - 1), (" ", ""))]


class ColumnView(LineView):
    @dataclass
    class Shifted(Message):
        """The user asked for the lanes to one side."""

        step: int

    @property
    def rows(self) -> ColumnRows | None:
        return self.source if isinstance(self.source, ColumnRows) else None

    def action_left(self) -> None:
        self.post_message(self.Shifted(-1))

    def action_right(self) -> None:
        self.post_message(self.Shifted(1))
