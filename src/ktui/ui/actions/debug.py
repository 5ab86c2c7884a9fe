"""Keys of the Debug pane."""

from ktui.ui.actions.action import Action

ACTIONS = (
    Action("debug", "run", "run", "Start a program, or let it go on", footer=True, starts=True),
    Action(
        "debug",
        "simulate",
        "simulate",
        "Step through the Kernel pane's kernel in the simulator",
        ("X",),
        footer=True,
        starts=True,
    ),
    Action("debug", "build", "build and debug", "Debug the Kernel pane's .cu or .hip file, from its kernel"),
    Action("debug", "next", "step", "Step one line; in the Instructions tab, one instruction", footer=True),
    Action("debug", "pin", "breakpoint", "Set or clear a breakpoint on this line", footer=True),
    Action(
        "debug",
        "watch",
        "watch",
        "Watch a register, a range, a constant or an expression",
        ("w",),
        footer=True,
    ),
    Action("debug", "wave", "wave", "Pick a wave, warp or thread", ("W",), footer=True),
    Action(
        "debug", "view", "format", "Show this watch as hex, uint32, int32, fp32, bf16 or fp16", footer=True
    ),
    Action("debug_stack", "choose", "choose frame", "Show this frame's code and variables", footer=True),
    Action("debug", "step_instruction", "instruction", "Step one instruction", (".", "f7")),
    Action("debug", "step_into", "step into", "Step into a call", ("I", "f11")),
    Action("debug", "step_out", "step out", "Run until this function returns", ("U",)),
    Action("debug", "pause", "pause", "Pause the program", ("P", "f6")),
    Action(
        "debug",
        "break_at",
        "break at",
        "Break at a function, FILE:LINE or *ADDRESS, perhaps `if` a condition",
        ("M", "f9"),
    ),
    Action("debug", "edit", "edit watch", "Edit this watch"),
    Action("debug", "remove", "remove", "Remove this watch or breakpoint", ("D", "delete")),
    Action("debug", "options", "options", "Start another program, or with other options"),
    Action("debug", "attach", "attach", "Attach to a running process", ("A",), starts=True),
    Action("debug", "command", "command", "Type a command for the debugger", ("C",)),
    Action("debug", "refresh", "refresh", "Read everything again, with the watches that timed out"),
    Action("debug", "end", "end", "Kill a started program, or detach from an attached one", ("Q",)),
    Action("debug", "next_tab", "next tab", "Next tab"),
    Action("debug", "previous_tab", "previous tab", "Previous tab"),
    Action("debug_steps", "next", "step", "Step to the next tile operation", footer=True),
    Action("debug_steps", "previous", "back", "Step back", footer=True),
    Action("debug_steps", "next_tab", "buffer", "Show the next buffer", footer=True),
    Action("debug_steps", "previous_tab", "previous buffer", "Show the previous buffer"),
    Action("debug_steps", "view", "heat map", "Show values, or a heat map", footer=True),
    Action("debug_steps", "go_to", "block", "Choose the block", footer=True),
    Action("debug_steps", "not_finite", "NaN", "Go to the block's first NaN or Inf", ("I",), footer=True),
    Action(
        "debug_steps", "fault", "fault", "Go to the block and operation of the fault", ("F",), footer=True
    ),
    Action(
        "debug_steps",
        "writer",
        "writer",
        "Go to the block and operation that wrote an output's element",
        ("W",),
        footer=True,
    ),
    Action("debug_steps", "refresh", "refresh", "Record the block again, from the saved script"),
    Action("debug_steps", "back", "leave", "Leave the simulator"),
)
