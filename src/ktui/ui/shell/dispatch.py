"""Finds and runs the action that a key means where the focus is."""

import importlib
from collections.abc import Iterator

from textual import events
from textual.actions import SkipAction
from textual.dom import DOMNode
from textual.screen import Screen

from ktui.ui.actions import TABLE, Action
from ktui.ui.shell.base_app import app_of


def reachable(start: DOMNode) -> Iterator[tuple[DOMNode, Action]]:
    """Actions from `start` outwards. A widget names its own with `scope`, and inherits its bases'."""
    for node in start.ancestors_with_self:
        for scope in filter(None, (vars(cls).get("scope") for cls in type(node).__mro__)):
            yield from ((node, action) for action in TABLE if action.scope == scope)


def press(start: DOMNode, event: events.Key, stop_at: DOMNode | None = None) -> bool:
    """Returns whether an action took the key."""
    keymap = app_of(start).keymap
    for node, action in reachable(start):
        if node is stop_at:
            break
        keys = keymap.keys(action)
        if (event.key in keys or event.character in keys) and perform(node, action):
            return True
    return False


async def run_binding(screen: Screen[None], event: events.Key) -> None:
    """For the keys of Textual's own widgets. The app would run them only after the rest of a burst."""
    if active := screen.active_bindings.get(event.key):
        event.stop()
        await screen.app.run_action(active.binding.action, active.node)


def perform(node: DOMNode, action: Action) -> bool:
    app = app_of(node)

    def act() -> None:
        if action.handler:
            module, _, function = action.handler.partition(":")
            getattr(importlib.import_module(module), function)(app)
        elif action.scope == "app" and action.name.startswith("show_"):
            app.show_pane(action.name.removeprefix("show_"))
        else:
            getattr(node, f"action_{action.name}")()

    try:
        app.attempt(act)
    except SkipAction:
        return False
    return True
