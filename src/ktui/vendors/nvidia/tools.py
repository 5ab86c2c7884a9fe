"""NVIDIA's tools."""

from ktui.model.tools import ToolSpec

_FOLDERS = ("$CUDA_HOME/bin", "/usr/local/cuda/bin", "/usr/local/cuda-*/bin")


def _toolkit(name: str) -> ToolSpec:
    return ToolSpec(name, "nvidia", "Install the CUDA toolkit.", (), _FOLDERS, ("nvidia/cu*/bin",))


NVCC = _toolkit("nvcc")
NVDISASM = _toolkit("nvdisasm")
CUOBJDUMP = _toolkit("cuobjdump")
NCU = _toolkit("ncu")
COMPUTE_SANITIZER = _toolkit("compute-sanitizer")
CUDA_GDB = _toolkit("cuda-gdb")
