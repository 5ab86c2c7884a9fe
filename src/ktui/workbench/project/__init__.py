"""A project of kernels: what is in it, and what the user names in it."""
