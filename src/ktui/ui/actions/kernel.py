"""Keys of the Kernel pane."""

from ktui.ui.actions.action import Action

ACTIONS = (
    Action("kernel", "run", "run", "Run the script, now and on every save", footer=True),
    Action("kernel", "target", "target", "Build for another target", footer=True),
    Action("kernel", "edit", "edit", "Open the script in $EDITOR", footer=True),
    Action(
        "kernel",
        "next_tab",
        "next tab",
        "Next tab: generated source, dataflow, machine code, output",
        footer=True,
    ),
    Action(
        "kernel",
        "options",
        "options",
        "Set script arguments, jit arguments, a call or a reference",
        footer=True,
    ),
    Action("kernel", "profile", "profile", "Profile this kernel", footer=True),
    Action("kernel", "capture", "timeline", "Capture a timeline of this kernel"),
    Action("kernel", "why", "why", "Show why the output is wrong", ("w",)),
    Action("kernel", "accesses", "accesses", "Show vector widths, bank conflicts and coalescing", ("A",)),
    Action("kernel", "pause", "pause", "Pause or resume running on every save", ("P",)),
    Action("kernel", "failures", "failures", "Run only the tests that failed; with none, all again", ("F",)),
    Action("kernel", "kernel", "kernel", "Choose among the script's kernels"),
    Action("kernel", "quick_edit", "quick edit", "Edit here"),
    Action("kernel", "next", "next", "Next tile operation"),
    Action("kernel", "previous", "previous", "Previous tile operation"),
    Action("kernel", "go_to", "go to", "Go to a line"),
    Action("kernel", "refresh", "rebuild", "Build again, reusing nothing"),
    Action("kernel", "previous_tab", "previous tab", "Previous tab"),
)
