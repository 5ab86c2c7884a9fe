"""Runs on the host, with the standard library alone."""
