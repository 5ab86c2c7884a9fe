"""Travels with the worker. Imports only the standard library and the worker at load."""
