"""What a host has: its tools, its languages' entry points, its devices, and what they allow."""

from ktui.workbench.tools.report import inventory_record
from ktui.workbench.tools.survey import take_inventory

__all__ = ["inventory_record", "take_inventory"]
