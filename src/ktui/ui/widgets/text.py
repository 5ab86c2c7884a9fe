"""Short text. It is given as spans, never as markup."""

from collections.abc import Iterable, Sequence

from rich.text import Text
from textual.widget import Widget

from ktui.model.text import Span
from ktui.ui.access import app_of


class SpanText(Widget):
    """A few lines that wrap, and take the height that they need."""

    DEFAULT_CSS = "SpanText { height: auto; padding: 0 1; }"

    def __init__(self, *lines: Sequence[Span], id: str | None = None) -> None:
        super().__init__(id=id)
        self.lines: Sequence[Sequence[Span]] = lines

    def show(self, *lines: Sequence[Span]) -> None:
        if lines != self.lines:
            self.lines = lines
            self.refresh(layout=True)

    def render(self) -> Text:
        return Text("\n").join(app_of(self).palette.text(line) for line in self.lines)


class Notice(SpanText, can_focus=True):
    """Stands where content would: what is missing, where ktui looked, and how to get it."""

    DEFAULT_CSS = "Notice { height: 1fr; padding: 1 2; }"

    def explain(self, title: str, paragraphs: Iterable[str | list[Span]] = (), role: str = "heading") -> None:
        lines: list[list[Span]] = [[(title, role)]]
        for paragraph in filter(None, paragraphs):
            lines += [[], [(paragraph, "")] if isinstance(paragraph, str) else paragraph]
        self.show(*lines)
