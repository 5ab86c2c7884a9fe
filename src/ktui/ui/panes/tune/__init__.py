"""The Tune pane."""
