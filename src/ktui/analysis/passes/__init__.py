"""Diffs of IR, and questions across a kernel's passes."""
