"""Reads the output of `T.print` and `T.device_assert`."""

import re

from ktui.analysis.correctness.prints import (
    GROUP_LIMIT,
    LINE_LIMIT,
    THREAD_BASE,
    LineReader,
    PrintCollector,
    parse_number,
)
from ktui.languages.features.prints import LanguagePrints
from ktui.model.prints import PrintGroup

_HEAD = re.compile(
    r"msg='(?P<message>.*)' BlockIdx=(?P<block>\(\d+, \d+, \d+\)|-?\d+)"
    r"(?:, ThreadIdx=\((?P<x>\d{1,4}), (?P<y>\d{1,4}), (?P<z>\d{1,2})\))?(?::(?: buffer=(?P<buffer>.*),)?)?"
)
_ASSERTION = re.compile(r"Device assert failed: ?(?P<text>.*?)(?: BlockIdx=\d+)?\s*")
_FRAME = re.compile(r"\s+at (?P<file>.+):(?P<line>\d{1,9}) in .*")


class _Reader:
    def __init__(self, collector: PrintCollector) -> None:
        self._collector = collector
        self._heads: dict[str, tuple[PrintGroup | None, int]] = {}
        self._open_assertion: str | None = None
        """Its place may be on the next line."""
        self._has_asserted = False

    def read(self, line: str) -> bool:
        if self._open_assertion is not None and self.close_assertion(line):
            return True
        return len(line) <= LINE_LIMIT and (self._value(line) or self._assertion(line) or self._message(line))

    def close_assertion(self, line: str = "") -> bool:
        frame = _FRAME.fullmatch(line[:LINE_LIMIT])
        if self._open_assertion is not None:
            file, number = (frame["file"], int(frame["line"])) if frame else (None, None)
            self._collector.add_assertion(self._open_assertion, file, number)
        self._open_assertion = None
        return frame is not None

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
            group = self._collector.group(fields["message"], fields["block"], fields["buffer"] or "", dtype)
            if len(self._heads) > GROUP_LIMIT:
                self._heads.clear()
            known = self._heads[head] = (group, x + THREAD_BASE * (y + THREAD_BASE * z))
        self._collector.add(known[0], int(index), value, known[1])
        return True

    def _assertion(self, line: str) -> bool:
        if match := _ASSERTION.fullmatch(line):
            self._open_assertion, self._has_asserted = match["text"] or "assertion", True
            return True
        # An assertion goes on with its outer frames and its block.
        return self._has_asserted and bool(_FRAME.fullmatch(line) or line.lstrip().startswith("BlockIdx="))

    def _message(self, line: str) -> bool:
        if fields := _HEAD.fullmatch(line.rstrip()):
            self._collector.add_text(fields["message"])
        return fields is not None


class TileLangPrints(LanguagePrints):
    marker = r"msg='.{0,1000}' BlockIdx=[(\d]|Device assert failed:"

    def reader(self, collector: PrintCollector) -> LineReader:
        reader = _Reader(collector)
        collector.at_end.append(reader.close_assertion)
        return reader.read


FEATURE = TileLangPrints
