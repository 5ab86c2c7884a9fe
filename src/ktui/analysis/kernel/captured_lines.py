"""Ties the source that a capture names to the script that is open, which may have moved or been edited."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass

from rapidfuzz.distance import Indel


@dataclass(frozen=True)
class CapturedLines:
    reported_file: str
    file: str
    moved: Mapping[int, int] | None = None
    """Where each unchanged line is now. `None` if the text is the same, or unknown."""

    @classmethod
    def of(cls, reported: str, then: str | None, open_sources: Mapping[str, str | None]) -> "CapturedLines":
        """A capture is often made in another folder or on another machine, so a namesake will do."""
        name = posixpath.basename(reported)
        namesakes = (path for path in open_sources if posixpath.basename(path) == name)
        file = reported if reported in open_sources else next(namesakes, reported)
        now = open_sources.get(file)
        if then is None or now is None or then == now:
            return cls(reported, file)
        blocks = Indel.opcodes(then.split("\n"), now.split("\n")).as_matching_blocks()
        return cls(reported, file, {b.a + i + 1: b.b + i + 1 for b in blocks for i in range(b.size)})

    def now(self, line: int) -> int | None:
        return line if self.moved is None else self.moved.get(line)

    def then(self, line: int) -> int | None:
        if self.moved is None:
            return line
        return next((old for old, new in self.moved.items() if new == line), None)
