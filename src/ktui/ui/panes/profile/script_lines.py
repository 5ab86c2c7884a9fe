"""Ties the report's source to the script that is open, which may have moved or been edited since."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass

from rapidfuzz.distance import Indel

from ktui.analysis.launches import source_hotspots
from ktui.model.report import Details
from ktui.ui.workspace import LineNotes

_LEAST_PERCENT = 0.5


@dataclass(frozen=True)
class ScriptLines:
    reported_file: str
    file: str
    moved: Mapping[int, int] | None = None
    """Where each unchanged line is now. `None` if the text is the same, or unknown."""

    @classmethod
    def of(cls, details: Details, open_sources: Mapping[str, str]) -> "ScriptLines | None":
        files = (
            each.source.file for each in sorted(details.instructions, key=lambda i: -i.samples) if each.source
        )
        reported = next(files, None)
        if reported is None:
            return None
        namesakes = (
            path for path in open_sources if posixpath.basename(path) == posixpath.basename(reported)
        )
        file = reported if reported in open_sources else next(namesakes, reported)
        then, now = details.sources.get(reported), open_sources.get(file)
        if then is None or now is None or then == now:
            return cls(reported, file)
        blocks = Indel.opcodes(then.split("\n"), now.split("\n")).as_matching_blocks()
        return cls(reported, file, {b.a + i + 1: b.b + i + 1 for b in blocks for i in range(b.size)})

    def now(self, line: int) -> int | None:
        return line if self.moved is None else self.moved.get(line)

    def then(self, line: int) -> int | None:
        return (
            line
            if self.moved is None
            else next((old for old, new in self.moved.items() if new == line), None)
        )

    def notes(self, details: Details) -> LineNotes:
        notes = {}
        for hotspot in source_hotspots(details):
            source = hotspot.source
            line = self.now(source.line) if source and source.file == self.reported_file else None
            if source and line and hotspot.percent >= _LEAST_PERCENT:
                role = "error" if hotspot.percent >= 20 else "warning" if hotspot.percent >= 5 else "muted"
                notes[line] = f"{'≈' * (not source.exact)}{max(1, hotspot.percent):.0f}%", role
        return LineNotes(self.file, notes, "share of profile samples")
