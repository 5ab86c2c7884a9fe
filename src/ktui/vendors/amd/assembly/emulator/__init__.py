"""Runs a kernel's address arithmetic over all lanes at once."""
