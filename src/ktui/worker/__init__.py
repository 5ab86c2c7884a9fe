"""Runs on the host. Loads with the standard library alone and imports nothing from above."""
