"""The Tools pane."""
