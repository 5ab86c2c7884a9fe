"""Builds code objects with the host's hipcc."""

from typing import Any

from ktui.model.target import Target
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


FEATURE = HipToolchain
