"""Between a Timeline pane and the rest of the workbench: the one cursor, and the Kernel pane's gutter."""

from typing import Protocol

import numpy as np

from ktui.analysis.kernel.captured_lines import CapturedLines
from ktui.model.location import Place
from ktui.ui.panes.timeline.lanes import Lanes
from ktui.ui.panes.timeline.pairing import Pairing
from ktui.ui.panes.timeline.tables import Tables
from ktui.ui.shell.services import PaneServices
from ktui.ui.shell.workspace import LineNotes
from ktui.workbench.timeline import places
from ktui.workbench.timeline.study import Study


class ScriptLinkOwner(PaneServices, Protocol):
    """What this module needs of its pane."""

    lanes: Lanes
    pairing: Pairing
    tables: Tables


class ScriptLink:
    def __init__(self, pane: ScriptLinkOwner) -> None:
        self._pane = pane
        self.lines: CapturedLines | None = None
        """Set if the trace is of the script that is open."""

    def update(self, study: Study | None) -> None:
        """Call when the trace, its ranges or the build change."""
        workspace, scope = self._pane.workspace, self._pane.scope
        script, build = workspace.script.value, workspace.build.value
        # Before its first build, only the script's name is known.
        open_sources: dict[str, str | None] = {script.location.path: None} if script else {}
        open_sources.update(build.sources if build else {})
        self.lines = places.script_lines(study.timeline, open_sources) if study and open_sources else None
        notes = {name: each for name, each in workspace.line_notes.value.items() if name != scope}
        if study and build and self.lines:
            shares = places.line_shares(study, self.lines)
            notes[scope] = LineNotes(self.lines.file, shares, "share of traced time")
        if notes != workspace.line_notes.value:
            workspace.line_notes.set(notes)

    def announce(self, site: int) -> None:
        self._pane.move_cursor(places.place_of(self._pane.lanes.timeline, site, self.lines))

    def follow(self, place: Place) -> None:
        pane, lanes = self._pane, self._pane.lanes
        sites = places.sites_at(lanes.timeline, place, self.lines)
        if not sites.any():
            lanes.mark(None)
            return
        # A partner already sets what is in view, and a jump would undo that.
        if not ((other := pane.pairing.locked_partner) and other.has_focus_within):
            lanes.mark(sites)
            lanes.go_to_sites(sites, by_user=False, stay=True)
        pane.tables.point_at(int(np.where(sites, lanes.timeline.cost + 1, 0).argmax()))
