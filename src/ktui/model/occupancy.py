"""How many blocks of a kernel fit on one compute unit at once."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Residency:
    """An estimate from the target's limits, not a measurement."""

    unit: str
    """The vendor's word for what the blocks share: `SM`, `CU`, `WGP`."""
    wave: str
    """The vendor's word for a wave."""
    threads: int
    waves_per_block: int
    max_waves: int
    limits: Mapping[str, int]
    """The blocks that each resource has room for. The hardware's own slots come first."""

    @property
    def blocks(self) -> int:
        """0 if the kernel cannot be launched."""
        return min(self.limits.values())

    @property
    def waves(self) -> int:
        return self.blocks * self.waves_per_block

    @property
    def fraction(self) -> float:
        return self.waves / self.max_waves

    @property
    def limited_by(self) -> str:
        """The resources that allow no more blocks."""
        tightest = [name for name, blocks in self.limits.items() if blocks == self.blocks]
        return tightest[0] if self.waves == self.max_waves else " and ".join(tightest)
