"""One module per command, named after it. Each defines `command`."""
