"""Sizes an answer for a model: a summary first, one page of the rest, and a note of what was left out."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec

from ktui.model.errors import InputError

Answer = dict[str, Any]
Offset = Annotated[
    int, msgspec.Meta(ge=0), "Where the page starts. An answer's page.next_offset continues it."
]
Limit = Annotated[int, msgspec.Meta(ge=1, le=1000), "The most entries on the page."]

PAGE_CHARACTERS = 12_000
TEXT_CHARACTERS = 2_000
SUMMARY_CHARACTERS = 4_000
INNER_ENTRIES = 40
_DIGITS = 6


def answer(summary: str, left_out: str = "", **fields: Any) -> Answer:
    shortener = _Shortener()
    body = {"summary": shortener.text(summary, SUMMARY_CHARACTERS), **shortener.fit(fields)}
    return {**body, "left_out": _note(left_out, shortener)}


def paged(
    summary: str, key: str, entries: Sequence[Any], offset: int, limit: int, left_out: str = "", **fields: Any
) -> Answer:
    """A page ends at `limit` entries or at `PAGE_CHARACTERS`, whichever comes first."""
    total = len(entries)
    if offset and offset >= total:
        raise InputError(f"offset {offset} is past the end: there are {total} {key}.", "Start at offset 0.")
    shortener = _Shortener()
    page: list[Any] = []
    room = PAGE_CHARACTERS
    for entry in entries[offset : offset + limit]:
        fitted = shortener.fit(entry)
        room -= len(to_json(fitted)) + 1
        if page and room < 0:
            break
        page.append(fitted)
    end = offset + len(page)
    rest = (
        f"{total - end:,} more of the {total:,} {key}: call again with offset={end}." if end < total else ""
    )
    return {
        "summary": shortener.text(summary, SUMMARY_CHARACTERS),
        **shortener.fit(fields),
        key: page,
        "page": {"offset": offset, "count": len(page), "total": total, "next_offset": end if rest else None},
        "left_out": _note(f"{rest} {left_out}", shortener),
    }


def without(record: Mapping[str, Any], *keys: str) -> Answer:
    return {key: value for key, value in record.items() if key not in keys}


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def _note(left_out: str, shortener: "_Shortener") -> str | None:
    cut = "Long texts and lists are cut where … marks it." if shortener.has_cut else ""
    return " ".join(f"{left_out} {cut}".split()) or None


class _Shortener:
    """Also makes values plain JSON."""

    def __init__(self) -> None:
        self.has_cut = False

    def fit(self, value: Any) -> Any:
        if isinstance(value, float):
            # Counts and times in nanoseconds keep every digit.
            digits = max(_DIGITS, len(f"{value:.0f}"))
            return float(f"{value:.{digits}g}") if math.isfinite(value) else None
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, Mapping):
            kept = {str(key): self.fit(item) for key, item in list(value.items())[: 2 * INNER_ENTRIES]}
            return kept | dict.fromkeys(self._rest(len(value) - len(kept)))
        if isinstance(value, list | tuple):
            return [*map(self.fit, value[:INNER_ENTRIES]), *self._rest(len(value) - INNER_ENTRIES)]
        return self.text(str(value), TEXT_CHARACTERS)

    def text(self, text: str, most: int) -> str:
        text = text.encode(errors="replace").decode()
        if len(text) <= most:
            return text
        self.has_cut = True
        return f"{text[:most]}… {len(text) - most:,} more characters"

    def _rest(self, count: int) -> list[str]:
        self.has_cut |= count > 0
        return [f"… {count:,} more"] if count > 0 else []
