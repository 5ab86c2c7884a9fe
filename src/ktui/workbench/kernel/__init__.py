"""Compiling and running a user's script."""

from ktui.workbench.kernel.building import build_script, standalone_command
from ktui.workbench.kernel.records import build_record, kernel_record

__all__ = ["build_record", "build_script", "kernel_record", "standalone_command"]
