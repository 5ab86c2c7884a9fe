"""Vendor-neutral algorithms."""
