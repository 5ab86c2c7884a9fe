"""Turns what CUPTI read into the launch that Nsight Compute would have reported."""

import math
import re

from ktui.model.kernel import Kernel
from ktui.model.report import Details, Launch, Metric
from ktui.model.speed import Readings
from ktui.vendors.features.live_counters import LiveCounters
from ktui.vendors.nvidia.occupancy import reserved_shared_bytes, residency
from ktui.vendors.nvidia.reports import names
from ktui.vendors.nvidia.reports.launch import complete

_LIMITS = {"shared memory": "shared_mem", "warp slots": "warps", "block slots": "blocks"}


class CuptiCounters(LiveCounters):
    method = "CUPTI, in the script's process"

    def launch(self, readings: Readings, kernel: Kernel) -> Launch:
        values = {**readings.values, **_launch_values(readings, kernel)}
        metrics = {
            name: Metric(value, "ns" if name == names.DURATION else "") for name, value in values.items()
        }
        launch = Launch(
            0,
            kernel.name,
            symbol=readings.symbol,
            device=kernel.timing.device if kernel.timing else "",
            language=kernel.language,
            details=Details(metrics),
        )
        return complete(launch, values, [*values, *names.INGREDIENTS])


FEATURE = CuptiCounters


def _launch_values(readings: Readings, kernel: Kernel) -> dict[str, float]:
    """Returns what Nsight Compute works out from a launch's shape, without counting anything."""
    blocks, threads = math.prod(readings.grid), math.prod(readings.block)
    # A record's count is rounded up. The compiler's is exact, but is the largest of all its functions.
    registers = int(readings.values.get("launch__registers_per_thread", 0))
    registers = min(registers, kernel.resources.registers or registers)
    shared = int(readings.values.get("launch__shared_mem_per_block_dynamic", 0))
    values: dict[str, float] = {
        **{f"launch__grid_dim_{axis}": size for axis, size in zip("xyz", readings.grid, strict=False)},
        **{f"launch__block_dim_{axis}": size for axis, size in zip("xyz", readings.block, strict=False)},
        "launch__grid_size": blocks,
        "launch__block_size": threads,
        "launch__registers_per_thread": registers,
        "launch__shared_mem_per_block_driver": reserved_shared_bytes(
            int(re.sub(r"\D", "", kernel.target) or 0)
        ),
    }
    fit, units = residency(kernel.target, threads, registers, shared), readings.values.get("launch__sm_count")
    if fit and fit.blocks and units:
        values |= {f"launch__occupancy_limit_{_LIMITS.get(name, name)}": n for name, n in fit.limits.items()}
        values["sm__maximum_warps_per_active_cycle_pct"] = 100 * fit.fraction
        values["launch__waves_per_multiprocessor"] = blocks / (fit.blocks * units)
    return values
