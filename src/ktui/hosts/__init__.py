"""The link to a machine, and its files."""
