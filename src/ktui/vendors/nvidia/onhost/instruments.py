"""Times and counters through CUPTI. The counters go by Nsight Compute's names."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from ktui.model.speed import DeviceCall, Readings
from ktui.vendors.nvidia.onhost import nvml, replaying
from ktui.vendors.nvidia.onhost.cupti import KERNEL_RECORDS, activity, metrics, ranges
from ktui.vendors.nvidia.onhost.cupti.library import chip_name
from ktui.worker.run.adapter.instruments import DeviceWork, InstrumentError, Instruments

_ELAPSED = ".avg.pct_of_peak_sustained_elapsed"
_DURATION = "gpu__time_duration.sum"
_UNITS = (
    *("sm__throughput", "gpu__compute_memory_throughput"),
    *("gpu__dram_throughput", "lts__throughput", "l1tex__throughput"),
    *("sm__issue_active", "sm__mio2rf_writeback_active", "lts__d_atomic_input_cycles_active"),
    *(f"sm__pipe_{pipe}_cycles_active" for pipe in ("tensor", "tc", "alu", "fma", "fp64")),
    *(f"sm__inst_executed_pipe_{pipe}" for pipe in ("lsu", "xu")),
)
HARDWARE_METRICS = (
    _DURATION,
    *(unit + _ELAPSED for unit in _UNITS),
    "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "gpc__cycles_elapsed.avg.per_second",
    "smsp__inst_executed.sum",
    "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio",
    "smsp__warps_eligible.avg.per_cycle_active",
    *(f"dram__bytes{op}_{way}.sum" for op in ("", "_op") for way in ("read", "write")),
    "dram__bytes.sum.peak_sustained",
    "dram__cycles_elapsed.avg.per_second",
    *(f"{cache}__t_sector_hit_rate.pct" for cache in ("lts", "l1tex")),
    "l1tex__m_xbar2l1tex_read_bytes.sum",
    "l1tex__m_xbar2l1tex_read_bytes_mem_global_op_tma_ld.sum",
    "l1tex__m_l1tex2xbar_write_bytes.sum",
    *(
        f"l1tex__t_sectors_pipe_lsu_mem_{space}_op_{op}.sum"
        for space in ("global", "local")
        for op in ("ld", "st")
    ),
    "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.pct_of_peak_sustained_elapsed",
    *(f"l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{op}.sum" for op in ("ld", "st", "atom")),
    *(f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum" for op in ("ld", "st")),
)
PATCHED_METRICS = tuple(
    f"smsp__sass_average_data_bytes_per_sector_mem_global_op_{op}.ratio" for op in ("ld", "st")
)
"""They take a pass with a patched kernel, which may run a hundred times slower."""

_LONGEST_PATCHED_NS = 20e6


class CuptiInstruments(Instruments):
    records = KERNEL_RECORDS

    def recording(self) -> AbstractContextManager[list[DeviceWork]]:
        return activity.recording()

    def throttling(self) -> str:
        return nvml.throttling()

    def record(self, launch: Callable[[], Sequence[Any]]) -> tuple[DeviceCall, ...]:
        return replaying.record(launch)

    def load(self, binary: bytes, calls: Sequence[DeviceCall], tensors: Sequence[Any]) -> Callable[[], None]:
        return replaying.load(binary, calls, tensors)

    def count(self, prepare: Callable[[], object], launch: Callable[[], object]) -> Readings:
        device = torch.cuda.current_device()
        kernels = self._kernels_of(prepare, launch)
        longest = max(kernels, key=lambda one: one.end_ns - one.start_ns)
        chip = chip_name(device)
        units = torch.cuda.get_device_properties(device).multi_processor_count
        is_short = longest.end_ns - longest.start_ns <= _LONGEST_PATCHED_NS
        schedule = metrics.schedule(chip, HARDWARE_METRICS + (PATCHED_METRICS if is_short else ()))
        counted = ranges.count(schedule, prepare, launch, len(kernels))[kernels.index(longest)]
        values = {
            **{name: value for name, value in counted.items() if math.isfinite(value)},
            "launch__registers_per_thread": longest.registers,
            "launch__shared_mem_per_block_dynamic": longest.shared_bytes,
            "launch__sm_count": units,
            "profiler__replayer_passes": schedule.passes,
        }
        return Readings(longest.symbol, longest.grid, longest.block, values)

    def _kernels_of(self, prepare: Callable[[], object], launch: Callable[[], object]) -> list[DeviceWork]:
        prepare()
        torch.cuda.synchronize()
        with self.recording() as work:
            launch()
            torch.cuda.synchronize()
        if kernels := [one for one in work if one.symbol]:
            return kernels
        raise InstrumentError("CUPTI recorded no launch. Another profiler may be using it.")
