"""NVIDIA's tools."""

from dataclasses import replace

from ktui.model.tools import ToolSpec

_HOMES = ("$CUDA_HOME/bin", "$CUDA_PATH/bin", "$CONDA_PREFIX/bin")
_USUAL = ("/usr/local/cuda/bin", "/opt/cuda/bin", "/usr/local/cuda-*/bin", "/opt/nvidia/hpc_sdk/*/*/cuda/bin")
_WHEELS = ("nvidia/cu[0-9]*/bin", "nvidia/cuda_*/bin")
_TRITON = "triton/backends/nvidia/bin"


def _toolkit(name: str, use: str, wheel: str = "", *wheel_folders: str) -> ToolSpec:
    install = f"Install the CUDA toolkit, or `pip install {wheel}`." if wheel else "Install the CUDA toolkit."
    return ToolSpec(
        name,
        "nvidia",
        install,
        folders=(*_HOMES, *_USUAL),
        wheel_folders=(*_WHEELS, *wheel_folders) if wheel else (),
        version_pattern=r"release [\d.]+, V(\d+(?:\.\d+)+)|(?i:version|release|cuda-gdb) (\d+(?:\.\d+)+)",
        use=use,
    )


NVCC = _toolkit("nvcc", "Compiles CUDA source", "nvidia-cuda-nvcc")
PTXAS = _toolkit("ptxas", "Turns PTX into machine code", "nvidia-cuda-nvcc", _TRITON)
NVDISASM = _toolkit("nvdisasm", "Disassembles cubins", "nvidia-cuda-nvdisasm", _TRITON)
CUOBJDUMP = _toolkit("cuobjdump", "Takes cubins out of host binaries", "nvidia-cuda-cuobjdump", _TRITON)
COMPUTE_SANITIZER = _toolkit("compute-sanitizer", "Finds bad accesses and races")
CUDA_GDB = _toolkit("cuda-gdb", "Debugs kernels")
NCU = replace(
    _toolkit("ncu", "Profiles one kernel with hardware counters"),
    install="Install Nsight Compute, which comes with the CUDA toolkit.",
    folders=(*_HOMES, *_USUAL, "/opt/nvidia/nsight-compute/*", "/usr/local/NVIDIA-Nsight-Compute*"),
)
NSYS = replace(
    _toolkit("nsys", "Traces a whole program"),
    install="Install Nsight Systems, which comes with the CUDA toolkit.",
    folders=(*_HOMES, *_USUAL, "/opt/nvidia/nsight-systems*/*/bin"),
)
NVRTC = ToolSpec(
    "nvrtc",
    "nvidia",
    "Install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc cuda-bindings`.",
    files=("libnvrtc.so.*",),
    folders=("$CUDA_HOME/lib64", "$LD_LIBRARY_PATH", "/usr/local/cuda/lib64", "/usr/lib/*-linux-gnu"),
    wheel_folders=("nvidia/cu[0-9]*/lib", "nvidia/cuda_nvrtc/lib"),
    version_args=(),
    version_pattern=r"\.so\.([\d.]+)",
    use="Compiles CUDA source without nvcc, and sooner",
)
NVIDIA_SMI = ToolSpec(
    "nvidia-smi",
    "nvidia",
    "It comes with NVIDIA's driver. Start a container with `--gpus all`.",
    folders=("/usr/bin", "/usr/local/nvidia/bin", "/usr/lib/wsl/lib"),
    # Unlike --version, this works with every driver, and without one.
    version_args=("-h",),
    version_pattern=r"-- v(\d+(?:\.\d+)+)",
    use="Reads the devices",
)
