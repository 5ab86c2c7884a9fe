"""The Binary pane's keys."""

from ktui.ui.actions.action import Action

ACTIONS = (
    Action(
        "binary", "back", "back", "Back from a branch, a diff, a kernel or a file of a folder", footer=True
    ),
    Action(
        "binary",
        "diff",
        "diff",
        "Compare with the edited export, the last build, the pin or a file",
        footer=True,
    ),
    Action("binary", "edit", "edit", "Export as assembly, and open that at this instruction", footer=True),
    Action("binary", "export", "export", "Export as assembly that rebuilds byte for byte"),
    Action("binary", "pin", "pin", "Keep this object, to compare others with it"),
    Action("binary", "refresh", "reload", "Read the file or folder again"),
    Action("code_object", "view", "hex", "Show the hex beside the tabs, alone, or not at all", footer=True),
    Action(
        "code_object",
        "go_to",
        "go to",
        "Go to an offset, or in the disassembly an address or a label",
        footer=True,
    ),
    Action("code_object", "kernel", "kernel", "Choose a kernel or function", footer=True),
    Action(
        "code_object",
        "target",
        "target",
        "Choose another object of the library, or list all its kernels",
        footer=True,
    ),
    Action("code_object", "options", "try", "Try sizes, registers and block sizes for the occupancy"),
    Action(
        "code_object", "registers", "registers", "Show or hide the live registers beside the code", ("#",)
    ),
    Action("code_object", "peak", "peak", "Go to where the most registers are live", ("M",)),
    Action("code_object", "next_tab", "next tab", "Next tab"),
    Action("code_object", "previous_tab", "previous tab", "Previous tab"),
    Action("binary_diff", "next", "next change", "Next change", footer=True),
    Action("binary_diff", "choose", "go", "Go to this instruction in the disassembly", footer=True),
    Action("binary_diff", "previous", "previous change", "Previous change"),
)
