"""Lowers to C. A binary is made only to run the preview."""

from collections.abc import Mapping
from typing import ClassVar

from ktui.vendors.features.toolchain import Toolchain


class CpuToolchain(Toolchain):
    memories: ClassVar[Mapping[str, str]] = {}


FEATURE = CpuToolchain
