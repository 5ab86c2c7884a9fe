"""Long text in a dialog, with the line view's own keys."""

from collections.abc import Iterable
from typing import Any

from textual import events
from textual.app import App
from textual.widget import Widget

from ktui.ui.dialogs.dialog import Dialog
from ktui.ui.shell import dispatch
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import LineSource


class _Reader(Dialog):
    DEFAULT_CSS = "_Reader > Vertical { width: 130; height: 90%; }"

    def __init__(self, title: str, source: LineSource, row: int) -> None:
        super().__init__(title, "j/k scroll · / search · y copy · q closes")
        self._view = LineView(source)
        self._view.cursor, self._view.top = row, max(0, row - 5)

    def compose_body(self) -> Iterable[Widget]:
        yield self._view

    def handle_dialog_key(self, event: events.Key) -> bool:
        if not dispatch.press(self._view, event, stop_at=self.app) and event.character in ("q", "?", "u"):
            self.cancel()
        return True


def read(app: App[Any], title: str, source: LineSource, row: int = 0) -> None:
    app.push_screen(_Reader(title, source, row))
