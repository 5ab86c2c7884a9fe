"""Plain GDB, for programs on the host's own processor."""

from ktui.model.tools import ToolSpec
from ktui.vendors.features.debugger import Debugger


class PlainGdb(Debugger):
    tool = ToolSpec("gdb", "cpu", "Install the gdb package.", version_pattern=r"GNU gdb .*?(\d+(?:\.\d+)+)")


FEATURE = PlainGdb
