"""The Kernel pane."""
