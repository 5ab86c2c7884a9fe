"""A kernel's register pressure, over the values that are live at one of its instructions."""

from dataclasses import dataclass

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.message import Message

from ktui.analysis.assembly.pressure import values_at
from ktui.model.pressure import LiveValue, Pressure
from ktui.model.text import Span
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.table import Column, TableView
from ktui.ui.widgets.text import SpanText
from ktui.workbench.binary.pressure_text import counts_text, definition_cells, place_text, summary_lines


class LiveValues(Vertical):
    DEFAULT_CSS = "LiveValues { height: 1fr; }"

    @dataclass
    class DefinitionChosen(Message):
        place: int

    def __init__(self) -> None:
        super().__init__()
        self.table = TableView[LiveValue](())
        self._summary = SpanText()
        self._shown: tuple[Pressure, int] | None = None
        self._lines: list[list[Span]] = []

    def compose(self) -> ComposeResult:
        yield from (self._summary, self.table)

    def show_message(self, text: str) -> None:
        self._shown = None
        self._summary.show([(text, "muted")])
        self.table.set_items([])

    def show(self, pressure: Pressure, index: int) -> None:
        if self._shown == (pressure, index):
            return
        if self._shown is None or self._shown[0] is not pressure:
            self._lines = list(summary_lines(pressure))
        self._shown = (pressure, index)
        here = f" at {place_text(pressure, index)}: {pressure.texts[index]}"
        self._summary.show(
            *self._lines, [("here    ", "muted"), (counts_text(pressure, index), "strong"), (here, "")]
        )
        columns: list[Column[LiveValue]] = [
            Column("count", lambda value: str(value.size), lambda value: value.size, right=True),
            Column("registers", lambda value: [(value.registers, "register")], shrink_to=10),
            Column(
                "defined at",
                lambda v: definition_cells(pressure, v)[0],
                lambda v: v.definitions,
                shrink_to=10,
            ),
            Column("by", lambda value: definition_cells(pressure, value)[1], shrink_to=12),
        ]
        self.table.set_items(values_at(pressure, index), columns=columns)

    def on_line_view_chosen(self, event: LineView.Chosen) -> None:
        event.stop()
        if self._shown and (value := self.table.current):
            self.post_message(self.DefinitionChosen(self._shown[0].places[min(value.definitions, default=0)]))
