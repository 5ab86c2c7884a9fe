"""A kernel's compiler passes, from a build or from a dump."""
