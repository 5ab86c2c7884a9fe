"""The Assembly pane."""
