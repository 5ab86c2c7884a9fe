"""The tools that the CPU preview needs."""

from ktui.model.tools import ToolSpec

COMPILER = ToolSpec(
    "g++",
    "cpu",
    "Install a C++ compiler (`apt install g++`).",
    files=("g++", "c++", "clang++"),
    version_pattern=r"(?:version|\)) (\d+(?:\.\d+)+)",
    use="Compiles the CPU preview",
)
