"""Runs a launch on the CPU: the operations of Triton's interpreter under its compiler's own front end."""
