"""The source, with a cursor that moves from word to word."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.message import Message

from ktui.model.assembly import Problem, Word
from ktui.model.layout import Access, Layout
from ktui.model.text import Span
from ktui.ui.panes.assembly.study import SEVERITY_MARKS
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import LineSource, mark, span_width
from ktui.vendors.features.assembly import Listing
from ktui.workbench.assembly.layouts import verdict_span


class CodeLines(LineSource):
    def __init__(self, listing: Listing, file: str) -> None:
        self.listing = listing
        self.file = file
        self.problems: Mapping[int, Sequence[Problem]] = {}
        self.accesses: Mapping[int, tuple[Layout, Access]] = {}
        self.counts: Mapping[int, Sequence[Span]] = {}
        self.show_hints = True
        self.word: tuple[int, Word] | None = None
        """The word under the cursor, with its row."""
        self._lines = listing.lines(file)
        self._digits = len(str(len(self._lines)))

    def __len__(self) -> int:
        return len(self._lines)

    def text(self, row: int) -> str:
        return self._lines[row]

    def spans(self, row: int) -> Sequence[Span]:
        spans = self.listing.spans(self.file, row + 1)
        if self.word and self.word[0] == row:
            spans = mark(spans, [(self.word[1].start, self.word[1].end)], "underline bold")
        hints = self.listing.hints(self.file, row + 1) if self.show_hints else {}
        if not hints:
            return spans
        hinted: list[Span] = []
        column = 0
        for text, roles in mark(spans, [(end - 1, end) for end in sorted(hints)], ""):
            column += len(text)
            hinted.append((text, roles))
            if hint := hints.get(column):
                hinted.append((f"‹{hint}›" if hint[0].isalpha() else f" ‹{hint}›", "muted"))
        return hinted

    def gutter(self, row: int) -> Sequence[Span]:
        problems = self.problems.get(row + 1)
        blank = [(" " * span_width(next(iter(self.counts.values()))), "")] if self.counts else []
        return [
            (f"{row + 1:>{self._digits}}", "muted"),
            SEVERITY_MARKS[problems[0].severity] if problems else (" ", ""),
            *self.counts.get(row + 1, blank),
        ]

    def margin(self, row: int) -> Sequence[Span]:
        if row + 1 not in self.accesses:
            return ()
        text, role = verdict_span(*self.accesses[row + 1], brief=True)
        return [(f" {text}", "muted" if text == "?" else role)]


class CodeView(LineView):
    scope: ClassVar[str] = "assembly_code"

    class UsesWanted(Message):
        pass

    class ExpansionWanted(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.lines: CodeLines | None = None
        self._position = 0

    @property
    def file(self) -> str:
        return self.lines.file if self.lines else ""

    @property
    def line(self) -> int:
        return self.cursor + 1

    @property
    def word(self) -> Word | None:
        return self.lines.word[1] if self.lines and self.lines.word else None

    def show_code(self, lines: CodeLines, keep_position: bool) -> None:
        lines.show_hints = self.lines is None or self.lines.show_hints
        self.lines = lines
        self.show(lines, keep_position=keep_position)
        self._choose_word()

    def go_to(self, row: int, *, by_user: bool = False, centre: bool = True) -> None:
        super().go_to(row, by_user=by_user, centre=centre)
        self._choose_word()

    def go_to_word(self, line: int, text: str = "") -> None:
        words = self.lines.listing.words(self.lines.file, min(line, len(self.lines))) if self.lines else []
        self._position = next((n for n, word in enumerate(words) if word.text == text), 0)
        self.go_to(line - 1, by_user=True)

    def _choose_word(self) -> list[Word]:
        if self.lines is None:
            return []
        words = self.lines.listing.words(self.lines.file, self.line)
        stale = {self.cursor, self.lines.word[0] if self.lines.word else -1}
        self.lines.word = (self.cursor, words[min(self._position, len(words) - 1)]) if words else None
        self._strips = {key: strip for key, strip in self._strips.items() if key[0] not in stale}
        return words

    def _step_word(self, step: int) -> bool:
        words = self._choose_word()
        position = min(self._position, len(words) - 1) + step
        if not 0 <= position < len(words) or self.lines is None:
            return False
        self._position = position
        self.go_to(self.cursor, by_user=True)
        word, hints = words[position], self.lines.listing.hints(self.lines.file, self.line)
        shift = sum(len(hint) + 2 for end, hint in hints.items() if end <= word.end) * self.lines.show_hints
        room = self.text_width - span_width(
            [*self.lines.gutter(self.cursor), *self.lines.margin(self.cursor)]
        )
        if word.start < self.left or word.end + shift >= self.left + room:
            self.scroll_sideways(word.end + shift + 2 - room)
        return True

    def action_left(self) -> None:
        if not self._step_word(-1):
            super().action_left()

    def action_right(self) -> None:
        if not self._step_word(1):
            super().action_right()

    def action_view(self) -> None:
        if self.lines:
            self.lines.show_hints = not self.lines.show_hints
            self.redraw()

    def action_uses(self) -> None:
        self.post_message(self.UsesWanted())

    def action_expand(self) -> None:
        self.post_message(self.ExpansionWanted())
