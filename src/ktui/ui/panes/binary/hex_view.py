"""Bytes, with a cursor on one of them."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby

from textual import events
from textual.actions import SkipAction
from textual.geometry import Region

from ktui.formats.blob import Blob
from ktui.model.task import Task
from ktui.model.text import Span
from ktui.ui.shell.base_app import app_of
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import LineSource

ROW_SIZES = (32, 16, 8, 4)

_PICTURES = "".join(chr(byte) if 0x20 <= byte < 0x7F else "." for byte in range(256))

Needle = tuple[bytes, bool]
"""Bytes, and whether to ignore their case."""


def needles(text: str) -> list[Needle]:
    """`7f 45` is bytes, `0xbf810000` a little-endian number, and anything is also text. Quotes mean text."""
    if len(text) > 2 and text[0] == text[-1] == '"':
        return [(text[1:-1].encode(errors="replace"), False)]
    found: list[Needle] = [(text.encode(errors="replace"), text == text.lower())]
    if re.fullmatch(r"\s*(?:0x[0-9a-f]+\b[\s,]*)+", text, re.IGNORECASE):
        numbers = re.findall(r"0x(\w+)", text.lower())
        found.append((b"".join(int(n, 16).to_bytes((len(n) + 1) // 2, "little") for n in numbers), False))
    elif re.fullmatch(r" *(?:[0-9a-f]{2} *)+", text, re.IGNORECASE):
        found.append((bytes.fromhex(text), False))
    return found


class _HexLines(LineSource):
    def __init__(self, blob: Blob, role_at: Callable[[int], str]) -> None:
        self.blob = blob
        self.role_at = role_at
        self.digits = max(4, len(f"{max(blob.size - 1, 0):x}"))
        self.row_size = 16
        self.byte = 0
        self.lit = range(0)

    def __len__(self) -> int:
        return -(-self.blob.size // self.row_size)

    def columns(self, row_size: int) -> int:
        return self.digits + 1 + 4 * row_size

    def resize(self, width: int) -> None:
        if width > 1:  # It has none before its first layout.
            self.row_size = next((size for size in ROW_SIZES if self.columns(size) <= width), ROW_SIZES[-1])

    def gutter(self, row: int) -> Sequence[Span]:
        return [(f"{row * self.row_size:0{self.digits}x} ", "address")]

    def spans(self, row: int) -> Sequence[Span]:
        start = row * self.row_size
        data = self.blob.read(start, self.row_size)
        digits: list[Span] = []
        letters: list[Span] = []
        # A span for each run of bytes that look alike: one for each byte is slow to paint.
        for (base, lit, chosen), offsets in groupby(range(start, start + len(data)), self._look):
            run = [data[offset - start] for offset in offsets]
            role = f"{base} selection" if lit else base
            marked = f"{role} {'reverse' if chosen else 'underline' if lit else ''}"
            joined = lit and chosen and self.byte + 1 in self.lit[: start + len(data) - self.lit.start]
            digits += [(bytes(run).hex(" "), marked), (" ", role if joined else base)]
            letters.append(("".join(_PICTURES[byte] for byte in run), marked))
        return [*digits, ("   " * (self.row_size - len(data)), ""), *letters]

    def _look(self, offset: int) -> tuple[str, bool, bool]:
        return self.role_at(offset), offset in self.lit, offset == self.byte


class HexView(LineView):
    """Posts `Moved` when the user moves to another byte."""

    def __init__(self) -> None:
        self._lines = _HexLines(Blob.of(b""), lambda _: "")
        super().__init__(self._lines)
        self._needles: list[Needle] = []

    @property
    def byte(self) -> int:
        return self._lines.byte

    @property
    def lit(self) -> range:
        return self._lines.lit

    @property
    def row_size(self) -> int:
        return self._lines.row_size

    def width_for(self, row_size: int) -> int:
        return self._lines.columns(row_size) + 2

    def set_width(self, columns: int | None) -> None:
        """`None` is all that there is. The rows fit a known width from their first paint on."""
        self.styles.width = columns or "1fr"
        if columns and not self.size.width:
            self._lines.resize(columns - 2)
            self.redraw()

    def show_bytes(self, blob: Blob, role_at: Callable[[int], str]) -> None:
        self._lines = _HexLines(blob, role_at)
        self.show(self._lines)

    def light(self, offset: int, size: int) -> None:
        self._place(offset, range(offset, offset + size), by_user=False)

    def go_to_byte(self, offset: int, size: int = 0) -> None:
        self._place(offset, range(offset, offset + size), by_user=True)

    def go_to(self, row: int, *, by_user: bool = False, centre: bool = True) -> None:
        row = max(0, min(row, len(self._lines) - 1))
        self._place(row * self.row_size + self.byte % self.row_size, range(0), by_user, centre)

    def redraw(self) -> None:
        self._lines.resize(self.text_width)
        row = self.byte // self.row_size
        self.top, self.cursor = self.top + row - self.cursor, row
        super().redraw()

    def _place(self, offset: int, lit: range, by_user: bool, centre: bool = True) -> None:
        lines = self._lines
        stale = [range(lines.byte, lines.byte + 1), lines.lit, lit]
        lines.byte, lines.lit = max(0, min(offset, lines.blob.size - 1)), lit
        self._repaint([*stale, range(lines.byte, lines.byte + 1)])
        super().go_to(lines.byte // self.row_size, by_user=by_user, centre=centre)

    def _repaint(self, changed: list[range]) -> None:
        """Only the rows that changed, which keeps a step through the disassembly cheap."""
        rows = [
            range(part.start // self.row_size, (part.stop - 1) // self.row_size + 1)
            for part in changed
            if part
        ]
        self._strips = {
            key: strip for key, strip in self._strips.items() if not any(key[0] in r for r in rows)
        }
        for y in range(self.size.height):
            if any(self.top + y in part for part in rows):
                self.refresh(Region(0, y, self.size.width, 1))

    def action_left(self) -> None:
        self._place(self.byte - 1, range(0), by_user=True, centre=False)

    def action_right(self) -> None:
        self._place(self.byte + 1, range(0), by_user=True, centre=False)

    def action_back(self) -> None:
        if not self._needles:
            super().action_back()
        self._needles = []

    def action_search(self) -> None:
        from ktui.ui.dialogs.questions import prompt

        prompt(self.app, "Search for text, bytes (7f 45) or a word (0xbf810000)", self.search)

    def search(self, text: str) -> None:
        self._needles = needles(text) if text else []
        if self._needles:
            self._seek(self.byte, forwards=True)

    def action_next(self) -> None:
        self._seek(self.byte + 1, forwards=True)

    def action_previous(self) -> None:
        self._seek(self.byte, forwards=False)

    def _seek(self, start: int, forwards: bool) -> None:
        if not self._needles:
            raise SkipAction
        blob, wanted, app = self._lines.blob, self._needles, app_of(self)

        def find(task: Task) -> tuple[int, int] | None:
            look = blob.find if forwards else blob.find_back
            for origin in (start, 0 if forwards else blob.size):
                found = [
                    (look(needle, origin, task, ignore_case=fold), len(needle)) for needle, fold in wanted
                ]
                if hits := [(offset, size) for offset, size in found if offset is not None]:
                    return min(hits) if forwards else max(hits)
            return None

        def land(hit: tuple[int, int] | None) -> None:
            if hit is None:
                app.say("No match.", "warning")
            elif blob is self._lines.blob:
                self.go_to_byte(*hit)

        self._searching.start("Searching", find, land, lambda error: app.say(str(error), "warning"))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        column = offset.x - self._lines.digits - 2 if offset else -1
        if offset and 0 <= column < 4 * self.row_size:
            event.prevent_default()
            within = column // 3 if column < 3 * self.row_size else column - 3 * self.row_size
            self.go_to_byte((self.top + offset.y) * self.row_size + within)
            if event.chain == 2:
                self.action_choose()
