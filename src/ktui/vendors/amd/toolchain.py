"""Builds code objects with the host's hipcc."""

from typing import Any

from ktui.analysis.kernel.tile_paths import PathRule
from ktui.model.target import Target
from ktui.vendors.amd.tools import HIPCC
from ktui.vendors.features.toolchain import Dialect, Toolchain


class HipToolchain(Toolchain):
    compiler = HIPCC
    compiler_finder = "tilelang.contrib.rocm:find_hipcc"
    binary_suffix = ".hsaco"
    block_threads = 1024
    grid_blocks = (2**31 - 1,)
    path_rules = (
        PathRule("gemm", r"mfma", "mfma"),
        PathRule("gemm", r"wmma", "wmma"),
        PathRule("copy", r"cp_async", "async load to LDS"),
    )
    dialects = (Dialect(r"tvm_mfma", "MFMA intrinsics", ("gfx942", "gfx950", "gfx90a")),)

    def device_properties(self, target: Target) -> dict[str, Any]:
        major, minor = int(target.name[3:-2]), int(target.name[-2])
        own = {
            "major": major,
            "minor": minor,
            "gcnArchName": target.name,
            "warp_size": 64 if major == 9 else 32,
        }
        return {**super().device_properties(target), **own}


FEATURE = HipToolchain
