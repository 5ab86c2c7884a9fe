"""Ties between a kernel's source lines and what was made of them."""
