"""Opening or removing the captures that a pane has made."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ktui.model.location import Location
from ktui.model.text import format_bytes
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.dialogs.questions import confirm
from ktui.workbench.files import captures
from ktui.workbench.files.captures import CaptureKind, SavedCapture

if TYPE_CHECKING:
    from ktui.ui.shell.pane import Pane

_OLD_DAYS = 7


def choose_capture(pane: "Pane", kind: CaptureKind) -> None:
    def offer(saved: list[SavedCapture]) -> None:
        if not saved:
            pane.ktui.say(f"No {kind} has been captured yet.")
            return
        choices: list[Choice[Callable[[], object]]] = [
            Choice(each.name, functools.partial(pane.open, Location(str(each.files[0]))), _detail(each))
            for each in saved
        ]
        choices.append(Choice("Remove…", lambda: _choose_removal(pane, saved)))
        pick(pane.app, f"Saved {kind}s: {captures.describe_captures(saved)}", choices, lambda act: act())

    pane.work("", lambda _: captures.saved_captures([kind]), offer, failed=pane.warn, group="captures")


def _choose_removal(pane: "Pane", saved: Sequence[SavedCapture]) -> None:
    def remove(chosen: Sequence[SavedCapture]) -> None:
        pane.work(
            "Removing",
            lambda _: captures.remove_captures(chosen),
            lambda _: pane.ktui.say(f"Removed {captures.describe_captures(chosen)}."),
            failed=pane.warn,
            group="captures",
        )

    def ask(chosen: Sequence[SavedCapture]) -> None:
        what = chosen[0].name if len(chosen) == 1 else captures.describe_captures(chosen)
        confirm(pane.app, "Remove", f"Delete {what}? It cannot be undone.", lambda: remove(chosen))

    groups = {f"Those older than {_OLD_DAYS} days": captures.older_than(saved, _OLD_DAYS), "All": saved}
    choices: list[Choice[Sequence[SavedCapture]]] = [
        Choice(each.name, [each], _detail(each)) for each in saved
    ]
    choices += [
        Choice(title, some, captures.describe_captures(some)) for title, some in groups.items() if some
    ]
    pick(pane.app, "Remove", choices, ask)


def _detail(capture: SavedCapture) -> str:
    return f"{capture.when} {format_bytes(capture.size):>10}"
