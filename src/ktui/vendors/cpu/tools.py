"""The tools for the host's own processor."""

from ktui.model.tools import ToolSpec

COMPILER = ToolSpec(
    "g++",
    "cpu",
    "Install a C++ compiler (`apt install g++`).",
    files=("g++", "c++", "clang++"),
    version_pattern=r"(?:version|\)) (\d+(?:\.\d+)+)",
    use="Compiles kernels for the cpu target",
)
GDB = ToolSpec(
    "gdb",
    "cpu",
    "Install the gdb package.",
    version_pattern=r"GNU gdb (?:\(.*\) )?(\d+(?:\.\d+)+)",
    use="Debugs host programs",
)
