"""Comparing times."""
