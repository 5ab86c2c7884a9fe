"""The key that saves what is open."""

from ktui.ui.actions.action import Action

ACTIONS = (
    Action(
        "app",
        "share",
        "share",
        "Save what is open as one .ktui file",
        ("S",),
        handler="ktui.ui.shell.share:ask",
    ),
)
