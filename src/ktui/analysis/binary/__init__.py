"""Comparison of listings."""
