"""The key of the host picker."""

from ktui.ui.actions.action import Action

ACTIONS = (
    Action(
        "app",
        "hosts",
        "hosts",
        "Choose, connect or compare hosts",
        ("H",),
        handler="ktui.ui.hosts.picker:choose_host",
    ),
)
