"""The GPU that a profile was taken on, as far as its files describe it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ktui.vendors.amd.processors import Processor, find_processor
from ktui.vendors.amd.reports.files import AGENT_HEADER, SYSTEM_HEADER
from ktui.vendors.amd.reports.tables import Table

_HBM_BYTES_PER_CHANNEL = 32
_L2_CHANNELS_PER_XCD = {"gfx908": 32, "gfx90a": 32, "gfx940": 16, "gfx941": 16, "gfx942": 16, "gfx950": 16}
_HBM_GIGABYTES_PER_SECOND = {
    ("MI100", 120): 1228.8,
    ("MI210", 104): 1638.4,
    ("MI250", 104): 1638.4,
    ("MI250", 110): 1638.4,
    ("MI300", 228): 5324.8,
    ("MI300", 304): 5324.8,
    ("MI308", 80): 5324.8,
    ("MI325", 304): 6000.0,
    ("MI350", 256): 8000.0,
    ("MI355", 256): 8000.0,
}
"""From the data sheets, for files with no memory clock. A partition has fewer CUs, and is not listed."""


@dataclass(frozen=True)
class Device:
    name: str = ""
    arch: str = ""
    compute_units: float | None = None
    megahertz: float | None = None
    """The highest shader clock."""
    dies: float | None = None
    """The XCDs, over which a count of cycles is summed."""
    l2_channels: float | None = None
    waves_per_unit: float | None = None
    wave_size: int = 64
    hbm_gigabytes_per_second: float | None = None

    @property
    def processor(self) -> Processor | None:
        return find_processor(self.arch)

    @property
    def title(self) -> str:
        return f"{self.name} ({self.arch})" if self.name and self.arch else self.name or self.arch


def describe(fields: Mapping[str, object]) -> Device:
    """Takes rocprofv3's record of an agent or rocprof-compute's of a system, with numbers as numbers."""
    fields = {key.lower(): value for key, value in fields.items()}

    def number(*keys: str) -> float | None:
        values = (fields.get(key) for key in keys)
        return next((float(v) for v in values if isinstance(v, int | float) and 0 < v < 1e9), None)

    name = str(fields.get("product_name") or fields.get("gpu_model") or "")
    arch = str(fields.get("gpu_arch") or fields.get("gpu_soc") or fields.get("name") or "").lower()
    units, dies = number("cu_count", "cu_per_gpu", "numcu"), number("num_xcc", "num_xcd")
    dies = dies or (1 if arch in ("gfx906", "gfx908", "gfx90a") else None)
    memory_clock, channels = number("max_mclk"), number("num_hbm_channels")
    bandwidth = memory_clock and channels and memory_clock * channels * _HBM_BYTES_PER_CHANNEL / 1000
    model = re.search(r"MI\d{3}", name)
    listed = _HBM_GIGABYTES_PER_SECOND.get((model[0], int(units))) if model and units else None
    return Device(
        name,
        arch,
        units,
        number("max_engine_clk_fcompute", "max_sclk"),
        dies,
        number("total_l2_chan") or (dies or 0) * _L2_CHANNELS_PER_XCD.get(arch, 0) or None,
        number("max_waves_per_cu"),
        32 if number("wave_front_size", "wave_size") == 32 else 64,
        number("hbm_bw") or bandwidth or listed,
    )


def read_system(path: Path) -> Device:
    return next(map(describe, _records(Table(path, SYSTEM_HEADER))), Device())


def read_agents(path: Path) -> dict[str, Device]:
    """Returns the GPUs by the number that the other tables give them."""
    agents = [each for each in _records(Table(path, AGENT_HEADER)) if each.get("agent_type") == "GPU"]
    numbers = (each.get("logical_node_id", each.get("node_id")) for each in agents)
    return {
        f"{n:.0f}": describe(each) for n, each in zip(numbers, agents, strict=True) if isinstance(n, float)
    }


def find_agent(agents: Mapping[str, Device], label: object) -> Device:
    """Options change how agents are numbered, so an unknown one is any of them if they are all alike."""
    alike = set(agents.values())
    return agents.get(agent_number(label)) or (alike.pop() if len(alike) == 1 else Device())


def agent_number(label: object) -> str:
    """Newer versions write `Agent 2` for 2."""
    return str(label).strip().rpartition(" ")[2]


def _records(table: Table) -> list[dict[str, object]]:
    def value(cell: str) -> object:
        number = table.number(cell.strip())
        return cell.strip() if number is None else number

    return [
        {title.lower(): value(cell) for title, cell in zip(table.titles, row, strict=False)} for row in table
    ]
