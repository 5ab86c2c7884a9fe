"""What a line view shows. A source makes only the rows that it is asked for."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from ktui.model.task import Task
from ktui.model.text import Span, one_line, plain_text
from ktui.ui.widgets.highlight import Highlighter, plain

LINE_LIMIT = 20_000
"""Characters drawn of one line."""


class LineSource(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def spans(self, row: int) -> Sequence[Span]: ...

    def text(self, row: int) -> str:
        """Returns what search and copy see."""
        return plain_text(self.spans(row))

    def gutter(self, row: int) -> Sequence[Span]:
        """Stays in place while the row scrolls sideways."""
        return ()

    def margin(self, row: int) -> Sequence[Span]:
        """Pinned to the right edge, over the end of a long row."""
        return ()

    def row_role(self, row: int) -> str:
        """Underlies the whole row."""
        return ""

    def header(self) -> Sequence[Span] | None:
        """Returns a row that stays on top."""
        return None

    def resize(self, width: int) -> None:
        """Told the columns available, for a source that fits itself to them."""

    def find(self, pattern: re.Pattern[str], start: int, step: int, task: Task) -> int | None:
        """Returns the first matching row after `start`, wrapping round.

        Runs in a thread for a long source.
        """
        count = len(self)
        for distance in range(1, count + 1):
            row = (start + distance * step) % count
            if pattern.search(self.text(row)):
                return row
            if distance % 4096 == 0:
                task.check()
        return None


class SpanLines(LineSource):
    def __init__(self, rows: Sequence[Sequence[Span]] = ()) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def spans(self, row: int) -> Sequence[Span]:
        return self.rows[row]


class TextLines(LineSource):
    def __init__(self, text: str, highlight: Highlighter = plain, numbered: bool = True) -> None:
        self.lines = text.removesuffix("\n").split("\n")
        self._highlight = highlight
        self._digits = len(str(len(self.lines))) if numbered else 0

    def __len__(self) -> int:
        return len(self.lines)

    def spans(self, row: int) -> Sequence[Span]:
        return self._highlight(self.lines[row][:LINE_LIMIT].expandtabs(4))

    def text(self, row: int) -> str:
        return self.lines[row]

    def gutter(self, row: int) -> Sequence[Span]:
        return [(f"{row + 1:>{self._digits}} ", "muted")] if self._digits else ()


def span_width(spans: Sequence[Span]) -> int:
    return sum(cell_len(one_line(text)) for text, _ in spans)


def fit(spans: Sequence[Span], width: int, right: bool = False) -> list[Span]:
    """Exactly `width` cells: padded, or cut with an ellipsis."""
    spare = width - span_width(spans)
    if spare >= 0:
        return [(" " * spare, ""), *spans] if right else [*spans, (" " * spare, "")]
    fitted: list[Span] = []
    room = width - 1
    for text, roles in spans:
        text = one_line(text)
        if room > 0:
            fitted.append((set_cell_size(text, min(room, cell_len(text))), roles))
        room -= cell_len(text)
    return [*fitted, ("…", "muted")] if width > 0 else []


def mark(spans: Sequence[Span], ranges: Sequence[tuple[int, int]], role: str) -> list[Span]:
    """Adds `role` to sorted, disjoint ranges of characters."""
    marked: list[Span] = []
    offset = 0
    for text, roles in spans:
        done = 0
        for start, end in ranges:
            low, high = max(start - offset, done), min(end - offset, len(text))
            if low < high:
                marked += [(text[done:low], roles), (text[low:high], f"{roles} {role}")]
                done = high
        marked.append((text[done:], roles))
        offset += len(text)
    return [span for span in marked if span[0]]
