"""The box that every dialog is drawn in."""

from collections.abc import Callable, Iterable

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget

from ktui.model.text import one_line
from ktui.ui.shell.base_app import app_of
from ktui.ui.shell.dispatch import run_binding


class Dialog(ModalScreen[None]):
    """Esc or F10 closes it: under tmux, Esc is slow."""

    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 0%; }
    Dialog > Vertical {
        width: 90; max-width: 100%; height: auto; max-height: 100%;
        background: $background; border: round $primary; border-subtitle-color: $foreground;
    }
    Dialog Input, Dialog Input:focus { background: $panel; background-tint: $panel 0%; margin: 0 1; }
    """

    def __init__(self, title: str, hint: str, on_cancel: Callable[[], object] | None = None) -> None:
        super().__init__()
        self._on_cancel = on_cancel
        self.box = Vertical()
        self.box.border_title = Content(one_line(title))
        self.box.border_subtitle = Content(hint)

    def compose_body(self) -> Iterable[Widget]:
        return ()

    def compose(self) -> ComposeResult:
        with self.box:
            yield from self.compose_body()

    async def on_key(self, event: events.Key) -> None:
        if event.key in ("escape", "f10", "ctrl+c"):
            event.stop()
            self.cancel()
        elif self.handle_dialog_key(event):
            event.stop()
        else:
            await run_binding(self, event)

    def handle_dialog_key(self, event: events.Key) -> bool:
        return False

    def cancel(self) -> None:
        self.finish(self._on_cancel or (lambda: None))

    def finish(self, answer: Callable[[], object]) -> None:
        """Closes, then acts. A `KtuiError` from `answer` is shown to the user."""
        app = app_of(self)
        if app.screen is self:
            app.pop_screen()
            app.call_next(app.attempt, answer)
