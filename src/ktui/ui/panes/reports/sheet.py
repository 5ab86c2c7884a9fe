"""A page of rows that is laid out again for each size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ktui.model.report import SourceLine
from ktui.model.text import Span
from ktui.ui.widgets import wrapping
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import LineSource

SEVERITY_MARKS: dict[str, Span] = {
    "critical": ("✗", "error"),
    "warning": ("!", "warning"),
    "info": ("·", "muted"),
}


@dataclass(frozen=True)
class Row:
    spans: Sequence[Span] = ()
    source: SourceLine | None = None
    """Where choosing the row leads."""


Layout = Callable[[int], Iterable[Row]]
"""Makes the rows for a width."""


class Sheet(LineView):
    def lay_out(self, layout: Layout, keep_position: bool = False) -> None:
        self.show(_Rows(layout, self), keep_position=keep_position)

    @property
    def source_line(self) -> SourceLine | None:
        rows = self.source.rows if isinstance(self.source, _Rows) else []
        return rows[self.cursor].source if rows else None


class _Rows(LineSource):
    def __init__(self, layout: Layout, view: LineView) -> None:
        self.rows: list[Row] = []
        self._layout, self._view = layout, view
        self._size = (0, 0)

    def __len__(self) -> int:
        return len(self.rows)

    def spans(self, row: int) -> Sequence[Span]:
        return self.rows[row].spans

    def resize(self, width: int) -> None:
        if self._size != (width, self._view.page):
            self._size = width, self._view.page
            self.rows = list(self._layout(max(width, 40)))


def heading(text: str) -> Row:
    return Row([(text, "heading")])


def wrap(
    spans: Sequence[Span],
    width: int,
    lead: Sequence[Span] = (),
    under: Sequence[Span] | None = None,
    source: SourceLine | None = None,
) -> Iterator[Row]:
    """Wraps the spans with a space between each two. Every row leads to `source`."""
    spaced = [(" ".join(text.split()) + " ", roles) for text, roles in spans if text.strip()]
    return (Row(row, source) for row in wrapping.wrap(spaced, width, lead, under))


def note(text: str, width: int, roles: str = "muted") -> Iterator[Row]:
    return wrap([(text, roles)], width)
