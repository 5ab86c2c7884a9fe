"""The public Python API. `ktui` re-exports it, and what is public here must keep working."""
