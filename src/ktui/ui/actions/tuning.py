"""Keys of the Tune pane."""

from ktui.ui.actions.action import Action

ACTIONS = (
    Action(
        "tune",
        "autotune",
        "autotune",
        "Sweep the space: compile, check and time each config",
        ("a",),
        footer=True,
    ),
    Action("tune", "why", "why", "Say why the output is wrong", ("w",), footer=True),
    Action(
        "tune", "options", "options", "Set the space, the reference, the hosts and the devices", footer=True
    ),
    Action("tune", "build", "will it fit", "Only compile each config, to see whether it fits"),
    Action("tune", "run", "baseline", "Run the script as it is, and check and time its kernel"),
    Action("tune", "check", "check", "Check at a small and at a ragged shape", ("C",)),
    Action(
        "tune", "pipeline", "pipeline", "Try depths of the pipeline, or compare it with plain loops", ("P",)
    ),
    Action("tune", "profile", "counters", "Add profiler counters to the pinned rows, or to this one"),
    Action("tune", "freeze", "freeze", "Write the best config for each shape as a Python module", ("F",)),
    Action("tune", "unpipelined", "pipelining off", "Rerun the same inputs with pipelining off", ("U",)),
    Action("tune", "sanitize", "sanitizer", "Run under the sanitizer, and tie its reports to lines", ("Z",)),
    Action(
        "tune", "bisect", "bisect", "Find the first pass that breaks the kernel, and show its diff", ("X",)
    ),
    Action("tune", "dump", "exception dump", "Run with the exception dump on, and show its tensors", ("D",)),
    Action("tune", "refresh", "sweep afresh", "Sweep again, measuring what the store already has"),
    Action("tune", "target", "target", "Choose the target that sweeps compile for"),
    Action("tune", "export", "export", "Write the stored results as CSV or JSON"),
    Action("trials", "choose", "open", "Open this config in the Kernel and Passes panes", footer=True),
    Action("trials", "pin", "pin", "Pin this row for a diff or for counters, or unpin it", footer=True),
    Action(
        "trials",
        "diff",
        "diff",
        "Diff this row's passes with the pinned row's, or the baseline's",
        footer=True,
    ),
    Action("plot", "view", "parameter", "Plot against the next parameter", footer=True),
    Action("error_map", "zoom_in", "zoom in", "Zoom in on the cursor", footer=True),
    Action("error_map", "zoom_out", "zoom out", "Zoom out"),
    Action("error_map", "fit", "fit", "Show the whole output", footer=True),
    Action("error_map", "choose", "worst", "Go to the worst element", footer=True),
    Action("error_map", "next", "next wrong", "Next cell with a mismatch", footer=True),
    Action("error_map", "previous", "previous wrong", "Previous cell with a mismatch"),
    Action("error_map", "left", "left", "Move left"),
    Action("error_map", "right", "right", "Move right"),
    Action("error_map", "up", "up", "Move up"),
    Action("error_map", "down", "down", "Move down"),
    Action("error_map", "page_down", "page down", "Move down a page"),
    Action("error_map", "page_up", "page up", "Move up a page"),
    Action("prints", "view", "log", "Show the whole log, or the grids again", footer=True),
    Action("tolerance", "view", "other types", "Model other types or another length", footer=True),
)
