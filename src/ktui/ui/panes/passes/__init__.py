"""The Passes pane."""
