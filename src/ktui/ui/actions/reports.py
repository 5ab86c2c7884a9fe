"""Keys of the Profile pane."""

from ktui.ui.actions.action import Action

ACTIONS = (
    Action("profile", "next_tab", "next tab", "Next tab", footer=True),
    Action("profile", "next_launch", "launch", "Show the next launch in the same tab", (".",), footer=True),
    Action("profile", "previous_launch", "previous launch", "Show the previous launch", (",",)),
    Action("profile", "previous_tab", "previous tab", "Previous tab"),
    Action(
        "profile",
        "profile",
        "profile",
        "Profile the current kernel, or the last command again",
        footer=True,
        starts=True,
    ),
    Action(
        "profile",
        "view",
        "view",
        "Group or list the launches; findings or their tree; source, virtual ISA or machine code",
        footer=True,
    ),
    Action("profile", "pin", "pin", "Pin this as the baseline, or unpin it", footer=True),
    Action("profile", "diff", "diff", "Compare with the other report, the last one, or a file", footer=True),
    Action("profile", "pair", "pair", "Choose the baseline's kernel to compare this one with", ("M",)),
    Action("profile", "capture", "command", "Profile any command line", starts=True),
    Action("profile", "deepen", "deep capture", "Capture this launch's kernel again, deeply", ("D",)),
    Action(
        "profile", "options", "options", "Set the strategy, the kernels to take and the clocks", starts=True
    ),
    Action("profile", "run", "time", "Time the script, or the last command, without counters"),
    Action("profile", "captures", "past captures", "Open or remove an earlier capture", ("P",), starts=True),
    Action("profile", "kernel", "kernel", "Choose a kernel by name"),
    Action("profile", "export", "export", "Save the report or the diff as Markdown, or as a .ktui-profile"),
    Action("profile", "refresh", "reload", "Read the report again"),
    Action("profile", "back", "launches", "Return to the launches"),
    Action("profile-source", "next", "next hottest", "Go to the next hottest line", footer=True),
    Action("profile-source", "previous", "hotter", "Go to the previous hottest line"),
)
