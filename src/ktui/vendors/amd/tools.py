"""AMD's tools."""

from dataclasses import replace

from ktui.model.tools import ToolSpec

_ROOTS = ("$ROCM_PATH", "$ROCM_HOME", "/opt/rocm", "/opt/rocm-*")
_WHEEL_ROOT = "_rocm_sdk_*"


def _below(*folders: str) -> tuple[str, ...]:
    return tuple(f"{root}/{folder}" for root in _ROOTS for folder in folders)


def _rocm(name: str, use: str, package: str) -> ToolSpec:
    install = f"Install ROCm's {package} package."
    return ToolSpec(name, "amd", install, (), _below("bin"), (f"{_WHEEL_ROOT}/bin",), use=use)


def _llvm(name: str, use: str, package: str) -> ToolSpec:
    return ToolSpec(
        name,
        "amd",
        f"Install ROCm, or a recent LLVM (`apt install {package}-22`).",
        files=(name, f"{name}-[0-9]*"),
        folders=(*_below("llvm/bin", "lib/llvm/bin"), "/usr/lib/llvm-*/bin", "/opt/homebrew/opt/ll*/bin"),
        wheel_folders=(f"{_WHEEL_ROOT}/lib/llvm/bin",),
        version_pattern=r"(?:version|LLD) (\d+(?:\.\d+)+)",
        # An old LLVM does not know the new GPUs.
        newest_wins=True,
        use=use,
    )


HIPCC = _rocm("hipcc", "Compiles HIP source", "hipcc")
CLANG = _llvm("clang", "Compiles and assembles for AMDGPU", "clang")
LLVM_MC = _llvm("llvm-mc", "Assembles AMDGPU code", "llvm")
LLVM_OBJDUMP = _llvm("llvm-objdump", "Disassembles code objects", "llvm")
LLD = _llvm("ld.lld", "Links code objects", "lld")
ZIG = ToolSpec(
    "zig",
    "amd",
    "Run `pip install 'ktui-workbench[asm]'`.",
    wheel_folders=("ziglang",),
    version_args=("version",),
    version_pattern=r"(\d+(?:\.\d+)+)",
    use="Assembles and links AMDGPU code where there is no LLVM",
)
ROCPROFV3 = _rocm("rocprofv3", "Collects counters and traces", "rocprofiler-sdk")
ROCPROFV3_ATT = replace(
    ROCPROFV3,
    name="rocprofv3-att",
    install="Install rocprofiler-sdk from ROCm 7.0 or newer.",
    files=("rocprofv3",),
    version_args=("--help",),
    version_pattern=r"(?!)",
    must_print="--att",
    setting="rocprofv3",
    use="rocprofv3's support for thread traces (ATT)",
)
TRACE_DECODER = ToolSpec(
    "rocprof-trace-decoder",
    "amd",
    "Install rocprof-trace-decoder, on the host or on this machine. From 0.1.7 it is MIT-licensed and runs "
    "on any machine, with no AMD GPU: it is in ROCm 7.13, Arch and nixpkgs, or build it from "
    "ROCm/rocm-systems with -DDISABLE_COMGR=ON.",
    files=("librocprof-trace-decoder.so", "librocprof-trace-decoder.so.*"),
    folders=("$ROCPROF_ATT_LIBRARY_PATH", *_below("lib"), "$LD_LIBRARY_PATH"),
    wheel_folders=(f"{_WHEEL_ROOT}/lib",),
    version_args=(),
    version_pattern=r"\.so\.([\d.]+)",
    use="Decodes thread traces",
)
ROCGDB = replace(
    _rocm("rocgdb", "Debugs kernels", "rocm-gdb"), version_pattern=r"GNU gdb (?:\(.*\) )?(\d+(?:\.\d+)+)"
)
ROCMINFO = replace(
    _rocm("rocminfo", "Describes the devices", "rocminfo"),
    version_pattern=r"Runtime Version:\s*(\d+(?:\.\d+)+)",
)
AMD_SMI = replace(
    _rocm("amd-smi", "Reads the devices when rocm-smi cannot", "amd-smi-lib"),
    version_args=("version",),
    version_pattern=r"(?:AMDSMI Tool|Version): (\d+(?:\.\d+)+)",
)
ROCM_SMI = replace(
    _rocm("rocm-smi", "Reads the devices", "rocm-smi-lib"),
    # Old releases have no --version, and all print theirs in the help.
    version_args=("--help",),
    version_pattern=r"ROCM-SMI\s+version:\s+(\d+(?:\.\d+)+)",
)
