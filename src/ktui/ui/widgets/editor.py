"""Quick edits inside a pane."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from textual import events
from textual.message import Message
from textual.widgets import TextArea

from ktui.model.errors import KtuiError
from ktui.model.text import Span, printable
from ktui.ui.dialogs.questions import confirm
from ktui.ui.shell.base_app import app_of
from ktui.ui.shell.services import PaneServices
from ktui.workbench.files.documents import Document, save_document
from ktui.workbench.files.drafts import Draft

LINE_LIMIT = 5000
"""Above this the stock text area lags behind the keys."""

# One thread, so that a draft is never written after it has been dropped.
_drafting = ThreadPoolExecutor(1, "ktui draft")


class QuickEditor(TextArea):
    """Hidden until `begin`, and again once the text is saved or dropped. Every change goes to a draft."""

    DEFAULT_CSS = """
    QuickEditor, QuickEditor:focus { border: none; padding: 0; background: $background; scrollbar-size: 0 1; }
    """

    @dataclass
    class Ended(Message):
        row: int

    def __init__(self) -> None:
        super().__init__(show_line_numbers=True, soft_wrap=False, tab_behavior="indent")
        self.display = False
        self.cursor_blink = False
        self._pane: PaneServices
        self._file: Document
        self._draft: Draft
        self._saved_text = ""
        self._saves_again = False

    @property
    def whole_text(self) -> str:
        return self.text

    @property
    def unsaved(self) -> bool:
        return self.display and self.whole_text != self._saved_text

    @property
    def key_hint(self) -> list[Span]:
        keys = (("F2 Ctrl+S", "save"), ("F10 Esc", "leave"), ("Ctrl+Z", "undo"))
        spans = [span for key, label in keys for span in ((f" {key}", "key"), (f" {label} ", ""))]
        return [*spans, ("  ● unsaved" if self.unsaved else "", "warning")]

    def on_text_area_changed(self) -> None:
        app_of(self).refresh_bars()
        if self.display:
            self._update_draft()

    def begin(self, pane: PaneServices, file: Document, row: int) -> None:
        """Takes up what was left unsaved the last time, if the file is still as it was then."""
        draft = Draft(file)
        recovered = draft.read()
        self._show(file.text if recovered is None else recovered, row)
        self._pane, self._file, self._draft, self._saved_text = pane, file, draft, file.text
        self.display = True
        self.screen.set_focus(self)
        self.call_after_refresh(self.scroll_cursor_visible, center=True)
        if self.unsaved:
            pane.ktui.say("These are the edits that were left unsaved. F2 saves them, and F10 drops them.")
        elif others := draft.of_other_versions():
            pane.ktui.say(f"Unsaved edits to an earlier version of this file are in {others[-1]}.")

    def end(self) -> None:
        self.display = False
        _drafting.submit(self._draft.drop)
        self.post_message(self.Ended(self.cursor_location[0]))

    def _show(self, text: str, row: int) -> None:
        if text.count("\n") > LINE_LIMIT:
            raise KtuiError(f"Quick edits take files of up to {LINE_LIMIT:,} lines.", "Use your editor.")
        self.load_text(text)
        if printable(text) != text or self.text != text:
            raise KtuiError("This file holds control characters.", "Use your editor.")
        row = min(row, self.document.line_count - 1)
        line = self.document[row]
        self.move_cursor((row, len(line) - len(line.lstrip())))

    def _update_draft(self) -> None:
        if self.unsaved:
            _drafting.submit(self._draft.keep, self.whole_text)
        else:
            _drafting.submit(self._draft.drop)

    def _save(self) -> None:
        """What is typed while a save is under way stays in the editor."""
        pane, file, text = self._pane, self._file, self.whole_text
        self._saves_again = pane.background.running("save")
        if self._saves_again:
            return

        def saved(file: Document) -> None:
            _drafting.submit(self._draft.drop)
            self._file, self._draft, self._saved_text = file, Draft(file), text
            if not self.unsaved:
                self.end()
            elif self._saves_again:
                self._save()
            self._update_draft()

        def refused(error: KtuiError) -> None:
            self._update_draft()
            pane.warn(
                KtuiError(error.cause, f"Nothing was overwritten. Your text is also in {self._draft.path}.")
            )

        pane.work(
            "Saving", lambda _: save_document(pane.bench, file, text), saved, failed=refused, group="save"
        )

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
            self._save()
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
