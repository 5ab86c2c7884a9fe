"""The Binary pane."""
