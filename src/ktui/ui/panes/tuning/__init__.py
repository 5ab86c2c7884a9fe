"""The Tune pane, and its tabs for a sweep."""
