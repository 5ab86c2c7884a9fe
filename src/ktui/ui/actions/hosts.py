"""The key of the host picker."""

from ktui.ui.actions.action import Action

ACTIONS = (
    Action(
        "app",
        "hosts",
        "hosts",
        "Choose, connect or compare hosts",
        ("H",),
        handler="ktui.ui.host_picker:choose_host",
    ),
)
