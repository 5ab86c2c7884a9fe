"""Patterns of mismatches, printed values, and rounding."""
