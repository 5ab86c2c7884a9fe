"""Addresses, banks and footprints of memory accesses."""
