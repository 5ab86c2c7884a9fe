"""AMD's tools."""

from ktui.model.tools import ToolSpec

_FOLDERS = (
    "$ROCM_PATH/bin",
    "$ROCM_PATH/llvm/bin",
    "/opt/rocm*/bin",
    "/opt/rocm*/llvm/bin",
    "/usr/lib/llvm-*/bin",
)


def _rocm(name: str) -> ToolSpec:
    return ToolSpec(name, "amd", "Install ROCm.", (), _FOLDERS)


HIPCC = _rocm("hipcc")
CLANG = _rocm("clang")
LLVM_MC = _rocm("llvm-mc")
LLVM_OBJDUMP = _rocm("llvm-objdump")
LLD = _rocm("ld.lld")
ROCPROFV3 = _rocm("rocprofv3")
ROCGDB = _rocm("rocgdb")
TRACE_DECODER = ToolSpec(
    "rocprof-trace-decoder",
    "amd",
    "Install ROCm.",
    ("librocprof-trace-decoder.so",),
    ("/opt/rocm*/lib",),
    (),
    (),
)
