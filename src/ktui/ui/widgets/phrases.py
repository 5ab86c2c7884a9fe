"""Lines that leave out their last phrases, rather than cut one, where there is no room."""

from collections.abc import Sequence

from ktui.model.text import Span, one_line
from ktui.ui.widgets.lines import span_width

_SHORTEST_PHRASE = 16


def whole_phrases(spans: Sequence[Span], width: int) -> list[Span]:
    """Each span is a phrase with its leading separator. The first always stays."""
    kept = list(spans)
    while len(kept) > 1 and span_width(kept) > width > 0:
        kept.pop()
    return kept


def _without_middle(name: str, width: int) -> str:
    """Long names differ at their ends."""
    return name if len(name) <= width else f"{name[: width // 2]}…{name[width // 2 + 1 - width :]}"


def fitted_title(name: str, detail: str, extras: Sequence[str], hint: str, width: int) -> str:
    """The last `extras` are left out, and then the longest phrases lose their middles."""

    def phrases(*texts: str) -> list[str]:
        return [phrase for text in texts for phrase in one_line(text).split(" · ") if phrase]

    def excess(parts: list[str]) -> int:
        return len(" · ".join([name, *parts])) - width if width > 0 else 0

    kept = phrases(*extras)
    while kept and excess(phrases(detail, *kept)) > 0:
        kept.pop()
    shown = phrases(detail, *kept, hint)
    for longest in sorted(shown, key=len, reverse=True):
        room = max(_SHORTEST_PHRASE, len(longest) - excess(shown))
        shown[shown.index(longest)] = _without_middle(longest, room)
    return " · ".join([name, *shown])
