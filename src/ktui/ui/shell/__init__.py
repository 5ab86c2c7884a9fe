"""The frame around the panes, and what every pane builds on."""
