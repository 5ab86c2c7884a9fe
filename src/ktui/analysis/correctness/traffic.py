"""The bank conflicts and the coalescing of a simulated access."""

from dataclasses import dataclass

import numpy as np

from ktui.analysis.assembly.banks import bank_loads
from ktui.model.layout import Banks
from ktui.model.simulation import Traffic


@dataclass(frozen=True)
class Cost:
    """Its totals are for one block, scaled up from the warps' accesses that were kept."""

    conflict_ways: int | None = None
    wavefronts: int | None = None
    sector_ratio: float | None = None
    """The sectors that it touches, over the fewest that could hold its bytes."""
    sectors: int | None = None


def cost_of(traffic: Traffic, banks: Banks | None, sector_bytes: int) -> Cost:
    addresses = np.frombuffer(traffic.addresses, np.int64).reshape(-1, traffic.warp_size)
    scale, width = traffic.count / len(addresses), traffic.vector_bytes
    if traffic.space == "shared":
        if banks is None:
            return Cost()
        turns = bank_loads(addresses, addresses >= 0, width, banks, traffic.kind != "atomic").max(2)
        return Cost(conflict_ways=int(turns.max()), wavefronts=round(int(turns.sum()) * scale))
    touched = fewest = 0
    for row in addresses:
        starts = np.unique(row[row >= 0])
        touched += len(np.union1d(starts // sector_bytes, (starts + width - 1) // sector_bytes))
        fewest += -(-len(starts) * width // sector_bytes)
    return Cost(conflict_ways=1, sector_ratio=round(touched / fewest, 2), sectors=round(touched * scale))
