"""Keys of the Passes pane."""

from ktui.ui.actions.action import Action

ACTIONS = (
    Action(
        "passes",
        "appears",
        "find pass",
        "Find the pass where text, or a barrier, first appears",
        ("a",),
        footer=True,
    ),
    Action("passes", "next", "change", "Next change, on into the next pass", footer=True),
    Action("passes", "view", "view", "Unified, side by side or the whole IR", footer=True),
    Action(
        "passes",
        "unchanged",
        "unchanged",
        "Hide or show the passes that changed nothing",
        (".",),
        footer=True,
    ),
    Action(
        "passes",
        "diff",
        "compare",
        "Compare with the last save, another target, other arguments or a pass",
        footer=True,
    ),
    Action(
        "passes",
        "source",
        "source",
        "Go between the IR and the generated source, on the same Python line",
        ("I",),
        footer=True,
    ),
    Action("passes", "previous", "previous change", "Previous change, back into the pass before"),
    Action("passes", "vanishes", "find removal", "Find the pass where text vanishes", ("A",)),
    Action("passes", "search", "find pass", "In the list: find the passes where text comes and goes"),
    Action("passes", "next_tab", "next pass", "Next pass that changed something"),
    Action("passes", "previous_tab", "previous pass", "Previous pass that changed something"),
    Action("passes", "go_to", "go to pass", "Go to a pass by name"),
    Action("passes", "pin", "pin", "Pin this pass to diff any other against it, or unpin it"),
    Action("passes", "wrap", "wrap", "Wrap long lines, or shorten them around their changes", ("w",)),
    Action("passes", "failure", "error", "Show the whole error of a failed pass", ("!",)),
    Action("passes", "left", "left", "Scroll the IR left"),
    Action("passes", "right", "right", "Scroll the IR right"),
    Action("passes", "kernel", "kernel", "Choose a kernel, or a run of a dump folder"),
    Action("passes", "target", "target", "Build for another target"),
    Action("passes", "refresh", "reload", "Read the dump folder again"),
    Action("passes", "back", "back", "Undo the last jump, search, pin or comparison"),
)
