"""Gathers the evidence on why a kernel is wrong, inside the script's process."""
