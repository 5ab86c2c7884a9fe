"""ktui: a terminal workbench for GPU kernels."""

__version__ = "0.1.0"
