"""The tabs of the Tune pane that say why a kernel is wrong."""
