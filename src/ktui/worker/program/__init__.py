"""Builds and runs a subject that is a source file of its own, and knows no language."""
