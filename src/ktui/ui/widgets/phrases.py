"""Lines that leave out their last phrases, rather than cut one, where there is no room."""

from collections.abc import Sequence

from ktui.model.text import Span
from ktui.ui.widgets.lines import span_width

_TITLE_FRAME = 18
"""The border around a pane's title, and the pane's own name."""


def whole_phrases(spans: Sequence[Span], width: int) -> list[Span]:
    """Each span is a phrase with its leading separator. The first always stays."""
    kept = list(spans)
    while len(kept) > 1 and span_width(kept) > width > 0:
        kept.pop()
    return kept


def without_middle(name: str, width: int) -> str:
    """Long names differ at their ends."""
    return name if len(name) <= width else f"{name[: width // 2]}…{name[width // 2 + 1 - width :]}"


def title_within(phrases: Sequence[str], pane_width: int) -> str:
    """For `Pane.set_title`. A long first phrase loses its middle."""
    first, *rest = filter(None, phrases)
    room = max(20, pane_width - _TITLE_FRAME) if pane_width else 1000
    spans = whole_phrases(
        [(without_middle(first, room), ""), *((f" · {phrase}", "") for phrase in rest)], room
    )
    return "".join(text for text, _ in spans)
