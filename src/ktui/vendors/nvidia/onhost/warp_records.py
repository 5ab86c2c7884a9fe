"""What ktui asks of a warp trace, and what the host answers."""

from dataclasses import dataclass

from ktui.model.request import ExtensionSpec
from ktui.model.wire import Event
from ktui.vendors.nvidia.onhost.probes import Probe


@dataclass(frozen=True)
class WarpTraceSpec(ExtensionSpec):
    factory = "ktui.vendors.nvidia.onhost.warp_trace:WarpTrace"

    kernel: str | None
    index: int | None
    """It chooses among kernels of one name."""
    block: tuple[int, ...]


@dataclass(frozen=True)
class WarpsTraced(Event):
    index: int
    probes: tuple[Probe, ...]
    coarse: bool
    warps: tuple[bytes, ...]
    plain_ms: float
    probed_ms: float
    method: str
    device: str
    difference: float | None
    """The largest between the outputs with and without probes, or `None` if they have the same bits."""
    own_difference: float | None
    """The same between two launches without probes."""


@dataclass(frozen=True)
class NotTraced(Event):
    index: int
    reason: str
