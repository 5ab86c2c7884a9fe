"""Triton inside the script's process. The modules that read its text need only the standard library."""
