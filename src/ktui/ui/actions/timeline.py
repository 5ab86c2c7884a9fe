"""Keys of the Timeline pane."""

from ktui.ui.actions.action import Action

ACTIONS = (
    Action("lanes", "zoom_in", "zoom in", "Zoom in around the crosshair", footer=True),
    Action("lanes", "zoom_out", "zoom out", "Zoom out"),
    Action("lanes", "next_event", "step", "Next event in the lane", (".",), footer=True),
    Action("lanes", "previous_event", "step back", "Previous event in the lane", (",",)),
    Action(
        "lanes", "next_stall", "stall", "Next long stall: the longest tenth in the lane", ("}",), footer=True
    ),
    Action("lanes", "previous_stall", "previous stall", "Previous long stall", ("{",)),
    Action("lanes", "next_same", "same", "Next execution of this instruction", ("*",)),
    Action("lanes", "previous_same", "previous same", "Previous execution of this instruction", ("#",)),
    Action("lanes", "follow_link", "follow", "Go to what it waits for, jumps to or launches", ("%",)),
    Action("lanes", "fit", "fit", "Fit the range at the crosshair, or the whole trace"),
    Action("lanes", "left", "earlier", "Move the crosshair left"),
    Action("lanes", "right", "later", "Move the crosshair right"),
    Action("lanes", "down", "next lane", "Next lane"),
    Action("lanes", "up", "previous lane", "Previous lane"),
    Action("lanes", "page_down", "pan right", "Pan right by half a screen"),
    Action("lanes", "page_up", "pan left", "Pan left by half a screen"),
    Action("lanes", "next_group", "next group", "First lane of the next SIMD, core or process", (")",)),
    Action("lanes", "previous_group", "previous group", "First lane of the group before", ("(",)),
    Action("lanes", "first", "start", "Start of the trace"),
    Action("lanes", "last", "end", "End of the trace"),
    Action("lanes", "go_to", "go to", "Go to a cycle, or a time such as 12us"),
    Action("lanes", "search", "search", "Search by text, class, address or file:line"),
    Action("lanes", "next", "next match", "Next match"),
    Action("lanes", "previous", "previous match", "Previous match"),
    Action("lanes", "select", "range", "Start a range, or end it; ranges add up", footer=True),
    Action("lanes", "back", "clear", "Clear the ranges or the search"),
    Action("lanes", "choose", "listing", "Show the event in the listing", footer=True),
    Action("lanes", "copy", "copy", "Copy the event's details"),
    Action("lanes", "label", "label", "Label blocks by name, number or address", ("a",)),
    Action("lanes", "units", "units", "Ruler in cycles or in time", ("U",)),
    Action("lanes", "smoothing", "smoothing", "Smooth the clock curve more", ("C",)),
    Action("lanes", "curve", "curve", "Choose the counter that is drawn under the ruler", ("W",)),
    Action("timeline", "next_tab", "next tab", "Next tab of the tables", footer=True),
    Action("timeline", "view", "pipes", "A lane per pipe, or per wave again", footer=True),
    Action(
        "timeline",
        "capture",
        "capture",
        "Trace the Kernel pane's kernel on its device",
        footer=True,
        starts=True,
    ),
    Action(
        "timeline",
        "options",
        "options",
        "Set the block, CU, buffer or decoder, and capture or decode",
        starts=True,
    ),
    Action("timeline", "captures", "past captures", "Open or remove an earlier capture", ("P",), starts=True),
    Action("timeline", "zoom_in", "zoom in", "Zoom in around the crosshair"),
    Action("timeline", "zoom_out", "zoom out", "Zoom out"),
    Action("timeline", "filter", "filter", "Keep matching events; lane:TEXT keeps lanes; ! drops them"),
    Action(
        "timeline", "static", "static order", "Show a .s or .co kernel in program order", ("A",), starts=True
    ),
    Action("timeline", "kernel", "dispatch", "Choose another dispatch or kernel of this file"),
    Action("timeline", "diff", "diff", "Compare with the other trace, the last one, or a file"),
    Action("timeline", "lock", "lock", "Lock or unlock zoom with the trace beside", ("M",)),
    Action("timeline", "layout", "layout", "Lanes and tables, lanes only, or tables only", ("w",)),
    Action(
        "timeline", "columns", "time down", "Time runs down, a column for each wave; or across again", ("D",)
    ),
    Action("timeline", "export", "export", "Export in Chrome format, for Perfetto"),
    Action("timeline", "refresh", "reload", "Read the trace again"),
    Action("timeline", "previous_tab", "previous table", "Previous tab of the tables"),
)
