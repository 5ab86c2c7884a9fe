"""The adapter interface, and the adapters behind it."""

from ktui.vendors.registry import all_targets, all_vendors, find_target, find_vendor, known_target
from ktui.vendors.vendor import Feature, Vendor

__all__ = ["Feature", "Vendor", "all_targets", "all_vendors", "find_target", "find_vendor", "known_target"]
