"""The operations that the panes, the commands and the agent tools share."""
