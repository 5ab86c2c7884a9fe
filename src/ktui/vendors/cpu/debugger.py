"""Plain GDB, for programs on the host's own processor."""

from ktui.vendors.cpu.tools import GDB
from ktui.vendors.features.debugger import Debugger


class PlainGdb(Debugger):
    tool = GDB


FEATURE = PlainGdb
