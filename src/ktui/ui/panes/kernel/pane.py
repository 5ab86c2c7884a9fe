"""The script's source."""

from collections.abc import Iterable

from textual.widget import Widget

from ktui.model.location import Location
from ktui.ui import highlight
from ktui.ui.pane import Pane
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import TextLines
from ktui.workbench.documents import Document, read_document


class KernelPane(Pane):
    scope = "kernel"

    def compose_body(self) -> Iterable[Widget]:
        self._view = LineView()
        yield self._view

    def start(self) -> None:
        self.show_notice("No script is open.", f"Press {self.key('open')} to open one.")

    def open(self, location: Location) -> None:
        self.work("Reading", lambda _: read_document(self.bench, location), self._show)

    def _show(self, document: Document) -> None:
        self.set_title(document.location.name)
        self._view.show(TextLines(document.text, highlight.python))
        self.show_body()


PANE = KernelPane
