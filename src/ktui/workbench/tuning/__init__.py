"""Sweeping a kernel's arguments, and keeping what comes of it."""
