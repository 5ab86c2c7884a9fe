"""Turns the script's own assertions into a verdict for each output of each kernel."""
