"""Builds code objects with the host's hipcc."""

from typing import Any

from ktui.model.layout import Banks
from ktui.model.target import Target
from ktui.vendors.amd.isa.arch import find_arch
from ktui.vendors.amd.tools import HIPCC
from ktui.vendors.features.toolchain import Toolchain


class HipToolchain(Toolchain):
    compiler = HIPCC
    binary_suffix = ".hsaco"
    block_threads = 1024
    grid_blocks = (2**31 - 1,)

    def device_properties(self, target: Target) -> dict[str, Any]:
        processor = target.name.partition(":")[0]
        major, minor = int(processor[3:-2]), int(processor[-2])
        own = {
            "major": major,
            "minor": minor,
            "gcnArchName": target.name,
            "warp_size": 64 if major == 9 else 32,
        }
        return {**super().device_properties(target), **own}

    def shared_banks(self, target: Target, kind: str, width: int) -> Banks:
        from ktui.vendors.amd.assembly.lds_banks import banks_for  # Late, since its package loads numpy.

        arch = find_arch(target.name)
        return banks_for(arch, arch.default_wave_size, f"ds_{kind}", kind, width)

    def sector_bytes(self, target: Target) -> int:
        from ktui.vendors.amd.assembly.lds_banks import cache_line_bytes

        return cache_line_bytes(find_arch(target.name))


FEATURE = HipToolchain
