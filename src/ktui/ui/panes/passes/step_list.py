"""The list of passes."""

from collections.abc import Mapping, Sequence

from textual.actions import SkipAction

from ktui.model.passes import Sighting, Step
from ktui.model.text import HEIGHTS, Span, format_seconds
from ktui.ui.panes.passes.story import Key
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import LineSource, fit, span_width

_NAME_COLUMNS = 40
_EVENTS = {"appears": "good bold", "vanishes": "error bold"}


class StepList(LineView):
    """Leaves searching and sideways scrolling to the pane, where they act on the IR."""

    def action_search(self) -> None:
        raise SkipAction

    action_left = action_right = action_search


class StepLines(LineSource):
    def __init__(self, steps: Sequence[Step], sightings: Mapping[Key, Sighting], pinned: Key | None) -> None:
        self.steps = steps
        self._sightings = sightings
        self._pinned = pinned
        self._slowest = max((step.seconds or 0 for step in steps), default=0)
        self._digits = len(str(max((step.number or 0 for step in steps), default=0)))
        self._count_width = len(str(max((max(step.added, step.removed) for step in steps), default=0))) + 2
        self._note_width = max((span_width(self._note(step)) for step in steps), default=0)
        self._name_width = _NAME_COLUMNS

    def __len__(self) -> int:
        return len(self.steps)

    def resize(self, width: int) -> None:
        others = self._digits + 1 + 2 * self._count_width + self._note_width
        self._name_width = max(8, min(_NAME_COLUMNS, width - others))

    def spans(self, row: int) -> Sequence[Span]:
        step = self.steps[row]
        role = (
            "error bold"
            if step.failed
            else "accent"
            if step.kind != "pass"
            else ""
            if step.changed
            else "muted"
        )
        name: list[Span] = [
            ("◆ " if step.key == self._pinned else "", "warning"),
            ("└ " if step.nested else "", "muted"),
        ]
        counts: list[Span] = [
            ((f"{sign}{count}" if count else "").rjust(self._count_width), colour)
            for sign, count, colour in (("+", step.added, "good"), ("-", step.removed, "error"))
        ]
        return [
            (("" if step.number is None else str(step.number)).rjust(self._digits) + " ", "muted"),
            *fit([*name, (step.name, role)], self._name_width),
            *counts,
            *fit(self._note(step), self._note_width, right=True),
        ]

    def _note(self, step: Step) -> list[Span]:
        if sighting := self._sightings.get(step.key):
            change = f"  {sighting.event} {sighting.before}→{sighting.after}"
            return [(change, _EVENTS.get(sighting.event, "muted"))]
        if step.failed:
            return [("  ✗ failed", "error bold")]
        if step.is_unprinted:
            return [
                (f"  {format_seconds(step.seconds)}" if step.seconds else "", "muted"),
                (" unprinted", "warning"),
            ]
        if step.only_in:
            return [("  here only" if step.only_in == "after" else "  other only", "warning")]
        if step.seconds is None:
            return []
        level = HEIGHTS[round(8 * step.seconds / (self._slowest or 1))]
        return [(f"  {format_seconds(step.seconds)} ", "muted"), (level, "warning")]
