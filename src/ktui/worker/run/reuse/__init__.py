"""Keeps what was lowered and built, so that an unchanged kernel costs neither again. In doubt, it misses."""
