"""IR lines run to a thousand columns. These bring the part that matters into a narrow pane."""

from collections.abc import Sequence

from ktui.model.diff import Range
from ktui.model.text import Span, plain_text

_GAP: Span = ("…", "key")
_LEAST_CONTEXT = 8
_SHORTEST_GAP = 4


def cut(spans: Sequence[Span], start: int, end: int) -> list[Span]:
    """The characters from `start` to `end`."""
    kept: list[Span] = []
    offset = 0
    for text, roles in spans:
        if piece := text[max(0, start - offset) : max(0, end - offset)]:
            kept.append((piece, roles))
        offset += len(text)
    return kept


def shorten(spans: Sequence[Span], marks: Sequence[Range], width: int) -> list[Span]:
    """Leaves out unmarked stretches until the marks fit in `width`. The line's opening always stays."""
    line = plain_text(spans)
    length = len(line)
    if length <= width or not marks or max(end for _, end in marks) < width - 1:
        return list(spans)
    opening = min(line.find("(") + 1 or width, width // 3)
    for context in (*range(width, _LEAST_CONTEXT, -2), _LEAST_CONTEXT):
        stretches = _stretches(marks[:width], context, opening, length)
        if sum(end - start + 1 for start, end in stretches) <= width:
            break
    shortened = [span for start, end in stretches for span in (*cut(spans, start, end), _GAP)]
    return shortened[:-1] if stretches[-1][1] == length else shortened


def _stretches(marks: Sequence[Range], context: int, opening: int, length: int) -> list[Range]:
    stretches = [(0, opening)]
    for start, end in marks:
        start, end = start - context, min(length, end + context)
        if start <= stretches[-1][1] + _SHORTEST_GAP:
            start, end = stretches[-1][0], max(end, stretches.pop()[1])
        stretches.append((start, end))
    return stretches
