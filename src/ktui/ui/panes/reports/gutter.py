"""A launch's samples on the lines of the script that is open."""

from collections.abc import Mapping

from ktui.analysis.kernel.captured_lines import CapturedLines
from ktui.analysis.reports.launches import source_hotspots
from ktui.model.report import Details
from ktui.ui.shell.workspace import LineNotes

_LEAST_PERCENT = 0.5


def hottest_file_lines(details: Details, open_sources: Mapping[str, str]) -> CapturedLines | None:
    placed = (each for each in details.instructions if each.source)
    hottest = max(placed, key=lambda each: each.samples, default=None)
    if hottest is None or hottest.source is None:
        return None
    return CapturedLines.of(hottest.source.file, details.sources.get(hottest.source.file), open_sources)


def sample_notes(details: Details, lines: CapturedLines) -> LineNotes:
    notes = {}
    for hotspot in source_hotspots(details):
        source = hotspot.source
        line = lines.now(source.line) if source and source.file == lines.reported_file else None
        if source and line and hotspot.percent >= _LEAST_PERCENT:
            role = "error" if hotspot.percent >= 20 else "warning" if hotspot.percent >= 5 else "muted"
            notes[line] = f"{'≈' if not source.exact else ''}{max(1, hotspot.percent):.0f}%", role
    return LineNotes(lines.file, notes, "share of profile samples")
