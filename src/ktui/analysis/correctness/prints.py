"""Gathers what kernels print. Languages and vendors read the lines that are in their own formats."""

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

_RUNTIME_ASSERTION = re.compile(r".*?:\d+: .*?block: \[[\d,]+\], thread: \[[\d,]+\] Assertion (.*) failed\.")
_WORDS = {"true": 1.0, "false": 0.0, "(nil)": 0.0}

LineReader = Callable[[str], bool]
"""It takes a line, and returns whether that was in its format."""


def parse_number(text: str) -> float | None:
    try:
        return float(int(text, 16)) if text.startswith("0x") else float(text)
    except (ValueError, OverflowError):
        return _WORDS.get(text)


class PrintCollector:
    """Folds lines as they come, in bounded memory."""

    def __init__(self) -> None:
        self.readers: list[LineReader] = []
        self.at_end: list[Callable[[], object]] = []
        """A reader that holds a line back adds what hands it over."""
        self._groups: dict[tuple[str, str, str], PrintGroup] = {}
        self._texts: Counter[str] = Counter()
        self._assertions: Counter[tuple[str, str | None, int | None]] = Counter()
        self._runtime_assertions: Counter[str] = Counter()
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

    def add_text(self, text: str) -> None:
        if text:
            self._count(self._texts, text)

    def add_assertion(self, text: str, file: str | None, line: int | None) -> None:
        self._count(self._assertions, (text, file, line))

    def feed(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._lines += 1
            for read in self.readers:
                if read(line):
                    break
            else:
                self._unclaimed(line)

    def finish(self) -> Prints:
        for hand_over in self.at_end:
            hand_over()
        # The runtime repeats each of a language's own assertions as a bare `0`.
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

    def _unclaimed(self, line: str) -> None:
        may_assert = len(line) <= LINE_LIMIT and " Assertion " in line
        if may_assert and (match := _RUNTIME_ASSERTION.fullmatch(line[-1000:])):
            self._count(self._runtime_assertions, f"Assertion {match[1]}")
        else:
            self.add_text(line[:LINE_LIMIT].strip())

    def _count(self, counter: Counter[Any], key: object) -> None:
        if key in counter or len(counter) < GROUP_LIMIT:
            counter[key] += 1
        else:
            self._left_out += 1


def _block_order(block: str) -> tuple[str, list[int]]:
    return re.sub(r"\d+", "", block), [int(number) for number in re.findall(r"\d{1,12}", block)][::-1]
