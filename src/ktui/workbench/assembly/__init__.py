"""Reading assembly, checking its waits, and finding its memory layout."""

from ktui.workbench.assembly.checks import check_assembly, check_record
from ktui.workbench.assembly.files import AssemblyFile, open_assembly
from ktui.workbench.assembly.layouts import find_layouts, layout_record, map_memory

__all__ = [
    "AssemblyFile",
    "check_assembly",
    "check_record",
    "find_layouts",
    "layout_record",
    "map_memory",
    "open_assembly",
]
