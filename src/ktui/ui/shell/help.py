"""Views of the action table, and the command log."""

import time

from textual.dom import DOMNode

from ktui.model.text import Span, format_seconds
from ktui.ui.actions import Action, key_label, scope_title
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.dialogs.reader import read
from ktui.ui.shell.dispatch import perform, reachable
from ktui.ui.shell.frame import AppFrame
from ktui.ui.widgets.lines import SpanLines
from ktui.ui.widgets.wrapping import WrappedLines


def _here(app: AppFrame) -> list[tuple[DOMNode, Action]]:
    """The pane's own actions first."""
    pane = app.slots.focused_pane
    return sorted(reachable(app.screen.focused or pane or app.screen), key=lambda found: found[0] is not pane)


def _keys(app: AppFrame, action: Action) -> str:
    return " ".join(map(key_label, app.keymap.keys(action)))


def keys(app: AppFrame) -> None:
    rows: list[list[Span]] = []
    scope = ""
    for _, action in _here(app):
        if action.scope != scope:
            scope = action.scope
            rows += [[], [(scope_title(scope), "heading")]]
        rows.append([(f"{_keys(app, action):>11}  ", "key"), (action.help, "")])
    read(app, "Keys", WrappedLines(rows[1:]))


def palette(app: AppFrame) -> None:
    choices = [Choice(action.help, (node, action), _keys(app, action)) for node, action in _here(app)]
    pick(app, "Actions", choices, lambda chosen: perform(*chosen))


def command_log(app: AppFrame) -> None:
    rows: list[list[Span]] = []
    for entry in reversed(app.bench.log.entries()):
        outcome = "" if entry.status is None else f"exit {entry.status}"
        took = "" if entry.seconds is None else format_seconds(entry.seconds)
        rows.append(
            [
                (
                    f"{time.strftime('%H:%M:%S', time.localtime(entry.started))} {entry.host} {took:>7} ",
                    "muted",
                ),
                (f"{outcome:<7} ", "error" if entry.status else "good"),
                (entry.command, ""),
            ]
        )
    read(app, "Commands that ktui ran, newest first", SpanLines(rows or [[("None yet.", "muted")]]))
