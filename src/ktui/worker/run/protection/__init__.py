"""Keeps made-up values out of the user's files."""
