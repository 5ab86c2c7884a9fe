"""Builds with the host's bisheng."""

from ktui.vendors.ascend.tools import BISHENG
from ktui.vendors.features.toolchain import Toolchain


class AscendToolchain(Toolchain):
    compiler = BISHENG
    binary_suffix = ".aibin"
    torch_device = "npu"


FEATURE = AscendToolchain
