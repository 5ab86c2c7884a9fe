"""Checks against large public collections that are not stored here."""
