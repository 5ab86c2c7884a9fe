"""The Debug pane."""
