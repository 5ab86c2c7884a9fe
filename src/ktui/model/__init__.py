"""Frozen records that every layer shares. No I/O."""
