"""What a kernel can be compiled for."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    """As the user spells it: `sm_90a`, `gfx942`, `ascend`, `cpu`."""
    vendor: str
    description: str
    codegen: str | Mapping[str, str]
    """The runtime's name, or a mapping with that as `kind` and the code generator's options beside it."""
    language: str
    """Of the generated source."""
    memory_limits: Mapping[str, int]
    """Bytes that one block may use of each on-chip memory: `shared`, or the vendor's own levels."""

    @property
    def runtime(self) -> str:
        return runtime_of(self.codegen)


def runtime_of(codegen: str | Mapping[str, str]) -> str:
    """Returns `cuda`, `hip`, `ascend` or `c`. What joins a language to a vendor is keyed by it."""
    return codegen if isinstance(codegen, str) else codegen["kind"]


def same_device(one: str, other: str) -> bool:
    """Returns whether two targets run on the same device, as `sm_90` and `sm_90a` do."""
    return one.partition(":")[0].rstrip("af") == other.partition(":")[0].rstrip("af")
