"""Two Timeline panes side by side: their locked zoom, and their comparison."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from ktui.analysis.timeline.compare import Change, compare
from ktui.model.errors import KtuiError
from ktui.model.location import Location
from ktui.model.timeline import Timeline
from ktui.ui.panes.timeline.lanes import Lanes
from ktui.ui.panes.timeline.tables import Tables
from ktui.ui.shell import opener
from ktui.ui.shell.frame import frame_of
from ktui.ui.shell.services import PaneServices
from ktui.workbench.timeline import wording
from ktui.workbench.timeline.opening import OpenTrace


class PairingOwner(PaneServices, Protocol):
    """What this module needs of its pane."""

    lanes: Lanes
    tables: Tables
    trace: OpenTrace | None
    pairing: "Pairing"

    @property
    def has_focus_within(self) -> bool: ...


class Pairing:
    """One pane's side of it."""

    def __init__(self, pane: PairingOwner) -> None:
        self._pane = pane
        self.locked = True
        self.earlier: Location | None = None
        """The trace that the pane showed before this one."""
        self.awaits_partner = False

    @property
    def partner(self) -> PairingOwner | None:
        """The Timeline pane in the other slot, once both have a trace."""
        pane = self._pane
        placed: Sequence[object] = frame_of(pane.app).slots.placed
        others = (other for other in placed if other is not pane and isinstance(other, type(pane)))
        return (
            next((other for other in others if other.trace), None) if pane.trace and pane in placed else None
        )

    @property
    def locked_partner(self) -> PairingOwner | None:
        other = self.partner
        alike = other is not None and other.lanes.timeline.unit == self._pane.lanes.timeline.unit
        return other if other and alike and self.locked and other.pairing.locked else None

    def trace_loaded(self) -> None:
        self.align()
        if (other := self.partner) and other.pairing.awaits_partner and other.trace:
            other.pairing.awaits_partner = False
            other.pairing.compare(other.trace.timeline)

    def align(self) -> None:
        """Gives both the coarser of their scales."""
        pane, other = self._pane, self.locked_partner
        pane.lanes.allow_for(other.lanes.timeline.span if other else 0)
        if other is None:
            return
        other.lanes.allow_for(pane.lanes.timeline.span)
        # A scale that was fitted to no width, or to an earlier one, would pass between them for good.
        in_view = [one for one in (pane, other) if one.lanes.size.width]
        for one in in_view:
            one.lanes.measure()
        if in_view:
            max(in_view, key=lambda one: one.lanes.view.scale).pairing.share_view()

    def share_view(self) -> None:
        if other := self.locked_partner:
            view = self._pane.lanes.view
            theirs = replace(other.lanes.view, left=self._time_in(other, view.left), scale=view.scale)
            other.lanes.look(theirs, by_user=False)
            other.lanes.keeps_fitted = self._pane.lanes.keeps_fitted

    def share_crosshair(self) -> None:
        if other := self.locked_partner:
            lanes, time = other.lanes, self._time_in(other, self._pane.lanes.time)
            if time < lanes.timeline.end and 0 <= lanes.view.cell(time) < lanes.view.width:
                lanes.point(lanes.row, time, by_user=False)

    def _time_in(self, other: PairingOwner, time: float) -> float:
        return time - self._pane.lanes.timeline.begin + other.lanes.timeline.begin

    def toggle_lock(self) -> None:
        pane, other = self._pane, self.partner
        if other is None:
            raise KtuiError("There is no trace beside this one.", f"{pane.key('open_beside')} opens one.")
        self.locked = other.pairing.locked = not self.locked
        other.pairing.align()
        self.align()
        pane.ktui.say("Zoom is locked." if self.locked else "Zoom is unlocked.")

    def compare(self, after: Timeline) -> None:
        pane, other = self._pane, self.partner
        if other and other.trace:
            before = other.trace.timeline

            def show(changes: list[Change]) -> None:
                pane.ktui.say(wording.comparison(before, after, len(changes)))
                if changes:
                    pane.tables.show_changes(changes, before, after)

            pane.work("Comparing", lambda _: compare(before, after), show, failed=pane.warn, group="diff")
        elif self.earlier:
            self._open_beside(self.earlier)
        else:
            opener.choose_path(frame_of(pane.app), "Compare with", self._open_beside)

    def _open_beside(self, location: Location) -> None:
        self.awaits_partner = True
        slots = frame_of(self._pane.app).slots
        own = slots.focused_pane
        slots.open(self._pane.scope, location, beside=True)
        if own:
            slots.place(own)
