"""Follows kernels' outputs through the script, to learn which of them an assertion is about."""
