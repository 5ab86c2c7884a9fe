"""Keys of the Tools pane."""

from ktui.ui.actions.action import Action

ACTIONS = (
    Action("tools", "refresh", "look again", "Search the host's tools afresh", footer=True),
    Action("tools", "edit", "editor", "Open the entry point's source in your editor"),
)
