"""Readers of file formats that belong to no one feature or vendor."""
