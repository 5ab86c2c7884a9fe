"""Reads the output of `T.print` and `T.device_assert`."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from ktui.model.prints import Message, PrintGroup, Prints

GROUP_LIMIT = 20_000
VALUE_LIMIT = 4_000_000
INDEX_LIMIT = 2**24
THREAD_BASE = 1024
LINE_LIMIT = 4096
"""Characters. A longer line is plain text, and only this much of it is kept."""

_HEAD = re.compile(
    r"msg='(?P<message>.*)' BlockIdx=(?P<block>\(\d+, \d+, \d+\)|-?\d+)"
    r"(?:, ThreadIdx=\((?P<x>\d{1,4}), (?P<y>\d{1,4}), (?P<z>\d{1,2})\))?(?::(?: buffer=(?P<buffer>.*),)?)?"
)
_ASSERTION = re.compile(r"Device assert failed: ?(?P<text>.*?)(?: BlockIdx=\d+)?\s*")
_FRAME = re.compile(r"\s+at (?P<file>.+):(?P<line>\d{1,9}) in .*")
_RUNTIME_ASSERTION = re.compile(r".*?:\d+: .*?block: \[[\d,]+\], thread: \[[\d,]+\] Assertion (.*) failed\.")
_WORDS = {"true": 1.0, "false": 0.0, "(nil)": 0.0}

LineReader = Callable[[str], bool]
"""Takes a line in a vendor's own format, and says whether it was one."""


def parse_number(text: str) -> float | None:
    try:
        return float(int(text, 16)) if text.startswith("0x") else float(text)
    except (ValueError, OverflowError):
        return _WORDS.get(text)


class PrintCollector:
    """Folds lines as they come, in bounded memory."""

    def __init__(self) -> None:
        self.readers: list[LineReader] = []
        self._groups: dict[tuple[str, str, str], PrintGroup] = {}
        self._heads: dict[str, tuple[PrintGroup | None, int]] = {}
        self._texts: Counter[str] = Counter()
        self._assertions: Counter[tuple[str, str | None, int | None]] = Counter()
        self._runtime_assertions: Counter[str] = Counter()
        self._open_assertion: str | None = None
        self._room = VALUE_LIMIT
        self._lines = 0
        self._left_out = 0

    def group(
        self, message: str, block: str, buffer: str, dtype: str, width: int | None = None
    ) -> PrintGroup | None:
        """`None` past the limit."""
        key = (message, block, buffer)
        if key not in self._groups and len(self._groups) < GROUP_LIMIT:
            self._groups[key] = PrintGroup(message, block, buffer, dtype, width)
        return self._groups.get(key)

    def add(self, group: PrintGroup | None, index: int, value: float, thread: int = 0) -> None:
        if group is None or not self._room or index >= INDEX_LIMIT:
            self._left_out += 1
            return
        self._room -= 1
        group.values.append(value)
        group.indexes.append(index)
        group.threads.append(thread)

    def feed(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._lines += 1
            if self._open_assertion is not None and self._close_assertion(line):
                continue
            is_ours = len(line) <= LINE_LIMIT and (self._value(line) or self._assertion(line))
            if not (is_ours or any(read(line) for read in self.readers)):
                self._text(line[:LINE_LIMIT])

    def finish(self) -> Prints:
        if self._open_assertion is not None:
            self._close_assertion("")
        # The runtime repeats each of TileLang's assertions as a bare `0`.
        bare = self._runtime_assertions if not self._assertions else Counter[str]()
        messages = [
            *(Message(text, n, True, file, line) for (text, file, line), n in self._assertions.most_common()),
            *(Message(text, count, True) for text, count in bare.most_common()),
            *(Message(text, count) for text, count in self._texts.items()),
        ]
        first_seen = {name: rank for rank, name in enumerate(dict.fromkeys(k[::2] for k in self._groups))}
        groups = sorted(
            (group for group in self._groups.values() if group.values),
            key=lambda g: (first_seen[g.message, g.buffer], _block_order(g.block)),
        )
        return Prints(tuple(groups), tuple(messages), self._lines, self._left_out)

    def _value(self, line: str) -> bool:
        """Split by hand, and each head is matched once: a pattern for the whole line is far slower."""
        head, _, text = line.rpartition(" value=")
        head, _, dtype = head.rpartition(" dtype=")
        index = "0"
        if head.endswith(","):
            head, _, index = head[:-1].rpartition(" index=")
        if not (head and index.isdecimal()) or (value := parse_number(text.strip())) is None:
            return False
        known = self._heads.get(head)
        if known is None:
            fields = _HEAD.fullmatch(head, max(0, head.find("msg='")))
            if fields is None:
                return False
            x, y, z = (int(fields[axis] or 0) for axis in "xyz")
            group = self.group(fields["message"], fields["block"], fields["buffer"] or "", dtype)
            if len(self._heads) > GROUP_LIMIT:
                self._heads.clear()
            known = self._heads[head] = (group, x + THREAD_BASE * (y + THREAD_BASE * z))
        self.add(known[0], int(index), value, known[1])
        return True

    def _assertion(self, line: str) -> bool:
        if match := _ASSERTION.fullmatch(line):
            self._open_assertion = match["text"] or "assertion"
        elif " Assertion " in line and (match := _RUNTIME_ASSERTION.fullmatch(line[-1000:])):
            self._count(self._runtime_assertions, f"Assertion {match[1]}")
        return match is not None

    def _close_assertion(self, line: str) -> bool:
        frame = _FRAME.fullmatch(line[:LINE_LIMIT])
        place = (frame["file"], int(frame["line"])) if frame else (None, None)
        self._count(self._assertions, (self._open_assertion, *place))
        self._open_assertion = None
        return frame is not None

    def _text(self, line: str) -> None:
        fields = _HEAD.fullmatch(line.rstrip())
        text = fields["message"] if fields else line.strip()
        if text and not (self._assertions and (_FRAME.fullmatch(line) or text.startswith("BlockIdx="))):
            self._count(self._texts, text)

    def _count(self, counter: Counter[Any], key: object) -> None:
        if key in counter or len(counter) < GROUP_LIMIT:
            counter[key] += 1
        else:
            self._left_out += 1


def _block_order(block: str) -> tuple[str, list[int]]:
    return re.sub(r"\d+", "", block), [int(number) for number in re.findall(r"\d{1,12}", block)][::-1]
