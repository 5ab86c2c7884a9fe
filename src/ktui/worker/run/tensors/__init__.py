"""Comparing, copying and making up tensors."""
