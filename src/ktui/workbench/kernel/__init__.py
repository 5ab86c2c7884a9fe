"""Compiling and running a user's script."""

from ktui.workbench.kernel.building import build_script, standalone_command
from ktui.workbench.kernel.records import build_record, kernel_record
from ktui.worker.tilelang.request import ExtensionSpec

__all__ = ["ExtensionSpec", "build_record", "build_script", "kernel_record", "standalone_command"]
