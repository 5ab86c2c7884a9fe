"""CUDA C++ is compiled by nvcc."""

from ktui.languages.features.programs import Programs
from ktui.vendors.nvidia.tools import NVCC


class CudaPrograms(Programs):
    compiler = NVCC
    runtime = "cuda"
    # Attributes come before the name, and each has `__` at both ends.
    kernel_pattern = r"\b__global__\b[^;{}#]{0,400}?\b(?!__\w+__\b)(\w+)\s*(?:<[^;{}()]*>\s*)?\([^;{}]*\{"


FEATURE = CudaPrograms
