"""Debugging a program on a host, through its vendor's GDB."""
