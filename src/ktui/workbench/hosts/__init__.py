"""Choosing a host, and putting a script on it."""
