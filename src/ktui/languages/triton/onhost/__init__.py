"""Triton inside the script's process. `printouts` and `operations` need only the standard library."""
