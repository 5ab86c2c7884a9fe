"""Quick edits inside a pane."""

from dataclasses import dataclass

from textual import events
from textual.message import Message
from textual.widgets import TextArea

from ktui.model.errors import KtuiError
from ktui.model.text import Span, printable
from ktui.ui.access import app_of
from ktui.ui.dialogs.questions import confirm

LINE_LIMIT = 5000
"""Above this the stock text area lags behind the keys."""


class QuickEditor(TextArea):
    """Hidden until `begin`. Its pane saves on `SaveRequested`, and then calls `end`."""

    DEFAULT_CSS = """
    QuickEditor, QuickEditor:focus { border: none; padding: 0; background: $background; scrollbar-size: 0 1; }
    """

    @dataclass
    class SaveRequested(Message):
        text: str

    @dataclass
    class Ended(Message):
        row: int

    def __init__(self) -> None:
        super().__init__(show_line_numbers=True, soft_wrap=False, tab_behavior="indent")
        self.display = False
        self.cursor_blink = False
        self._original = ""

    @property
    def unsaved(self) -> bool:
        return self.display and self.text != self._original

    @property
    def key_hint(self) -> list[Span]:
        keys = (("F2 Ctrl+S", "save"), ("F10 Esc", "leave"), ("Ctrl+Z", "undo"))
        spans = [span for key, label in keys for span in ((f" {key}", "key"), (f" {label} ", ""))]
        return [*spans, ("  ● unsaved" * self.unsaved, "warning")]

    def on_text_area_changed(self) -> None:
        app_of(self).refresh_bars()

    def begin(self, text: str, row: int) -> None:
        if text.count("\n") > LINE_LIMIT:
            raise KtuiError(f"Quick edits take files of up to {LINE_LIMIT:,} lines.", "Use your editor.")
        if printable(text) != text:
            raise KtuiError("This file holds control characters.", "Use your editor.")
        self._original = text
        self.load_text(text)
        self.display = True
        self.screen.set_focus(self)
        row = min(row, self.document.line_count - 1)
        line = self.document[row]
        self.move_cursor((row, len(line) - len(line.lstrip())))
        self.call_after_refresh(self.scroll_cursor_visible, center=True)

    def end(self) -> None:
        self.display = False
        self.post_message(self.Ended(self.cursor_location[0]))

    def _break_line(self) -> None:
        """The new line is indented as this one, or more below a colon."""
        row, column = min(self.selection)
        before = self.document[row][:column]
        indent = before[: len(before) - len(before.lstrip())]
        if before.rstrip().endswith(":"):
            indent += "\t" if "\t" in indent else " " * self.indent_width
        self.replace(f"\n{indent}", *self.selection, maintain_selection_offset=False)

    async def _on_key(self, event: events.Key) -> None:
        if event.key in ("f2", "ctrl+s"):
            self.post_message(self.SaveRequested(self.text))
        elif event.key == "enter":
            self._break_line()
        elif event.key not in ("f10", "escape"):
            return
        elif self.unsaved:
            confirm(
                self.app, "Leave", "Drop the unsaved edits? To keep them, answer no and press F2.", self.end
            )
        else:
            self.end()
        event.stop()
        event.prevent_default()
