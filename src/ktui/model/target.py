"""What a kernel can be compiled for."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    """As the user spells it: `sm_90a`, `gfx942`, `ascend`, `cpu`."""
    vendor: str
    description: str
    tilelang: str | Mapping[str, str]
    """The same target as TileLang spells it."""
    language: str
    """Of the generated source."""
    memory_limits: Mapping[str, int]
    """Bytes that one block may use of each on-chip memory: `shared`, or the vendor's own levels."""
