"""The labels that ncu's details page shows in place of metric names."""

from ktui.vendors.nvidia.reports.names import ACTIVE, DURATION, ELAPSED, FIGURES, INGREDIENTS

_PERCENTAGES = {
    "compute_percent": ("Compute (SM) Throughput", "Compute (SM) [%]", "SM [%]"),
    "memory_percent": ("Memory Throughput", "Memory [%]"),
    "dram_percent": ("DRAM Throughput", "SOL DRAM", "SOL FB"),
    "l2_percent": ("L2 Cache Throughput", "SOL L2 Cache", "SOL L2"),
    "l1_hit_percent": ("L1/TEX Hit Rate", "L1 Hit Rate"),
    "l2_hit_percent": ("L2 Hit Rate",),
    "achieved_occupancy_percent": ("Achieved Occupancy",),
    "theoretical_occupancy_percent": ("Theoretical Occupancy",),
}
_AMOUNTS = {
    "clock_hz": "SM Frequency",
    "blocks": "Grid Size",
    "threads_per_block": "Block Size",
    "waves": "Waves Per SM",
    "multiprocessors": "# SMs",
    "registers_per_thread": "Registers Per Thread",
    "static_shared": "Static Shared Memory Per Block",
    "driver_shared": "Driver Shared Memory Per Block",
    "dynamic_shared": "Dynamic Shared Memory Per Block",
    "instructions": "Executed Instructions",
    "active_threads": "Avg. Not Predicated Off Threads Per Warp",
    "eligible_warps": "Eligible Warps Per Scheduler",
}
_LIMITS = {"SM": "blocks", "Registers": "registers", "Shared Mem": "shared_mem", "Warps": "warps"}
_NAMES = FIGURES | INGREDIENTS

LABELS: dict[tuple[str, str], str] = {
    ("Duration", ""): DURATION,
    ("L1/TEX Cache Throughput", "%"): f"l1tex__throughput{ACTIVE}",
    ("SOL L1/TEX Cache", "%"): f"l1tex__throughput{ACTIVE}",
    ("Issue Slots Busy", "%"): f"sm__issue_active{ELAPSED}",
    **{(label, "%"): _NAMES[key][0] for key, labels in _PERCENTAGES.items() for label in labels},
    **{(label, ""): _NAMES[key][0] for key, label in _AMOUNTS.items()},
    **{(f"Block Limit {label}", ""): f"launch__occupancy_limit_{name}" for label, name in _LIMITS.items()},
}
"""By label and by whether the unit is a percentage: "Memory Throughput" is also a rate."""
