"""A grid of any size with a cursor on one cell."""

from abc import ABC, abstractmethod
from typing import ClassVar

from textual import events
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from ktui.model.text import Span
from ktui.ui.shell.base_app import app_of


class Cells(ABC):
    rows: int
    columns: int
    cell_width: int
    gutter_width: int
    corner: str
    """Says what the headings are."""

    @abstractmethod
    def cell(self, row: int, column: int) -> Span:
        """Exactly `cell_width` wide."""

    @abstractmethod
    def row_label(self, row: int) -> str: ...

    @abstractmethod
    def column_label(self, column: int) -> str: ...

    @abstractmethod
    def explain(self, row: int, column: int) -> list[Span]: ...


class CellGrid(Widget, can_focus=True):
    scope: ClassVar[str] = "assembly_cells"
    DEFAULT_CSS = "CellGrid { height: 1fr; min-height: 3; }"

    class Moved(Message):
        """The cursor or the part in view changed."""

    def __init__(self) -> None:
        super().__init__()
        self.cells: Cells | None = None
        self.row = self.column = self.top = self.left = 0

    @property
    def rows_in_view(self) -> int:
        return max(1, self.size.height - 1)

    @property
    def columns_in_view(self) -> int:
        return (
            max(1, (self.size.width - self.cells.gutter_width - 2) // self.cells.cell_width)
            if self.cells
            else 1
        )

    def show(self, cells: Cells | None, row: int = 0, column: int = 0) -> None:
        """The cursor keeps its place on the screen, if it can."""
        self.top, self.left = (
            row - min(self.row - self.top, row),
            column - min(self.column - self.left, column),
        )
        self.cells = cells
        self.move_to(row, column)

    def move_to(self, row: int, column: int) -> None:
        if cells := self.cells:
            self.row, self.column = max(0, min(row, cells.rows - 1)), max(0, min(column, cells.columns - 1))
            self.top = _scrolled(self.top, self.row, self.rows_in_view, cells.rows)
            self.left = _scrolled(self.left, self.column, self.columns_in_view, cells.columns)
        self.refresh()
        self.post_message(self.Moved())

    def render_line(self, y: int) -> Strip:
        palette, cells, row = app_of(self).palette, self.cells, self.top + y - 1
        spans: list[Span] = []
        if cells and row < cells.rows:
            columns = range(self.left, min(cells.columns, self.left + self.columns_in_view))
            if y == 0:
                spans = [(cells.corner.rjust(cells.gutter_width) + " ‹"[self.left > 0], "muted")]
                spans += [
                    (_headings(cells, columns), "heading"),
                    ("›" if columns.stop < cells.columns else "", "muted"),
                ]
            else:
                spans = [
                    (cells.row_label(row).rjust(cells.gutter_width), "muted"),
                    (" ▸"[row == self.row], "key"),
                ]
                spans += [self._cell(cells, row, column) for column in columns]
        return palette.strip(spans, self.size.width)

    def _cell(self, cells: Cells, row: int, column: int) -> Span:
        text, roles = cells.cell(row, column)
        if (row, column) != (self.row, self.column):
            return text, roles
        return text if text.strip("█▒▓ ") else "[]".center(
            len(text)
        ), "active" if self.has_focus else "reverse"

    def action_down(self) -> None:
        self.move_to(self.row + 1, self.column)

    def action_up(self) -> None:
        self.move_to(self.row - 1, self.column)

    def action_left(self) -> None:
        self.move_to(self.row, self.column - 1)

    def action_right(self) -> None:
        self.move_to(self.row, self.column + 1)

    def action_page_down(self) -> None:
        self.top += self.rows_in_view
        self.move_to(self.row + self.rows_in_view, self.column)

    def action_page_up(self) -> None:
        self.top -= self.rows_in_view
        self.move_to(self.row - self.rows_in_view, self.column)

    def action_first(self) -> None:
        self.move_to(0, 0)

    def action_last(self) -> None:
        if self.cells:
            self.move_to(self.cells.rows, self.cells.columns)

    def on_resize(self) -> None:
        self.move_to(self.row, self.column)

    def on_click(self, event: events.Click) -> None:
        if self.cells and (offset := event.get_content_offset(self)):
            across = (offset.x - self.cells.gutter_width - 1) // self.cells.cell_width
            self.move_to(self.top + max(0, offset.y - 1), self.left + max(0, across))

    def on_mouse_scroll_down(self) -> None:
        self.move_to(self.row + 3, self.column)

    def on_mouse_scroll_up(self) -> None:
        self.move_to(self.row - 3, self.column)


def _scrolled(start: int, cursor: int, room: int, total: int) -> int:
    return max(0, min(max(min(start, cursor), cursor - room + 1), total - room))


def _headings(cells: Cells, columns: range) -> str:
    """Over every column, or over every few where they are narrow."""
    longest, step = len(cells.column_label(columns[-1])), 1
    if longest < cells.cell_width:
        return "".join(cells.column_label(column).rjust(cells.cell_width - 1) + " " for column in columns)
    while step * cells.cell_width <= longest + 1:
        step *= 2
    labels = (cells.column_label(c).ljust(step * cells.cell_width) for c in columns if c % step == 0)
    text = " " * (-columns.start % step * cells.cell_width) + "".join(labels)
    room = len(columns) * cells.cell_width
    return (text if len(text.rstrip()) <= room else text.rstrip().rpartition(" ")[0])[:room].ljust(room)
