"""Compiling and running a user's script."""
