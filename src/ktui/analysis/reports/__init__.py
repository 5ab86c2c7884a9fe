"""Totals, diffs and findings of a profiler's report."""
