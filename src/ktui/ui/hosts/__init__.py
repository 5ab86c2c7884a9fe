"""Choosing a host, logging in to it, and showing its state."""
