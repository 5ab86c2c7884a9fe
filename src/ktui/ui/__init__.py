"""The terminal interface."""

LAUNCH_LIMIT = 8
"""Files on the command line. Each gets a pane, and a shell's `*` may name thousands."""
