"""Nsight Compute's metric names for ktui's figures. They vary by version and GPU: the first found wins."""

import re
from collections.abc import Iterable, Sequence

ELAPSED = ".avg.pct_of_peak_sustained_elapsed"
ACTIVE = ".avg.pct_of_peak_sustained_active"

DURATION = "gpu__time_duration.sum"
DEVICE = "device__attribute_display_name"
DEVICE_NUMBER = "device__attribute_device_index"
SAMPLED_STALL = re.compile(r"smsp__pcsamp_warps?_issue_stalled_(\w+)(?<!_not_issued)")
AVERAGE_STALL = re.compile(r"smsp__average_warps_issue_stalled_(\w+)_per_issue_active\.ratio")
PIPE = re.compile(
    rf"sm__(?:inst_executed_pipe_([a-z0-9]+)|pipe_([a-z0-9]+)_cycles_active){re.escape(ELAPSED)}"
)
OCCUPANCY_LIMIT = re.compile(r"launch__occupancy_limit_(\w+)")
TENSOR_RATE = re.compile(
    r"sm__ops_path_tensor_\w*?src_(\w+?)(?:_dst_\w+|_sparsity_\w+)?(?<!sparsity_on)\.sum\.per_second"
)
THREAD_OPS = "smsp__sass_thread_inst_executed_op_{}_pred_on.sum.per_cycle_elapsed"
PEAK_OPS = "sm__sass_thread_inst_executed_op_{}_pred_on.sum.peak_sustained"

FIGURES: dict[str, tuple[str, ...]] = {
    "compute_percent": (f"sm__throughput{ELAPSED}",),
    "memory_percent": (f"gpu__compute_memory_throughput{ELAPSED}",),
    "tensor_percent": (f"sm__pipe_tensor_cycles_active{ELAPSED}", f"sm__pipe_tensor_cycles_active{ACTIVE}"),
    "achieved_occupancy_percent": (f"sm__warps_active{ACTIVE}",),
    "theoretical_occupancy_percent": ("sm__maximum_warps_per_active_cycle_pct",),
    "blocks": ("launch__grid_size",),
    "threads_per_block": ("launch__block_size",),
    "waves": ("launch__waves_per_multiprocessor",),
    "registers_per_thread": ("launch__registers_per_thread",),
    "shared_bytes_per_block": ("launch__shared_mem_per_block", "launch__shared_mem_per_block_allocated"),
    "multiprocessors": ("launch__sm_count", "device__attribute_multiprocessor_count"),
    "clock_hz": ("gpc__cycles_elapsed.avg.per_second", "sm__cycles_elapsed.avg.per_second"),
    "passes": ("profiler__replayer_passes",),
    "global_sectors": ("memory_l2_theoretical_sectors_global", "memory_l2_sectors_global"),
    "bulk_copy_bytes": ("l1tex__m_xbar2l1tex_read_bytes_mem_global_op_tma_ld.sum",),
    "shared_wavefronts": ("memory_l1_wavefronts_shared", "memory_l1_sectors_shared"),
    "shared_percent": ("l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.pct_of_peak_sustained_elapsed",),
    "atomic_percent": (f"lts__d_atomic_input_cycles_active{ELAPSED}",),
    "busiest_atomic_percent": ("lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed",),
    "instructions": ("smsp__inst_executed.sum", "inst_executed"),
    "active_threads": (
        "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio",
        "smsp__thread_inst_executed_per_inst_executed.ratio",
    ),
    "spill_instructions": ("sass__inst_executed_register_spilling",),
    "fp64_percent": (
        f"sm__pipe_fp64_cycles_active{ELAPSED}",
        f"sm__pipe_fp64_cycles_active{ACTIVE}",
        f"sm__inst_executed_pipe_fp64{ACTIVE}",
    ),
    "conversion_percent": (f"sm__inst_executed_pipe_xu{ELAPSED}", f"sm__inst_executed_pipe_xu{ACTIVE}"),
    "issue_percent": (f"sm__issue_active{ELAPSED}", f"smsp__issue_active{ACTIVE}"),
    "eligible_warps": ("smsp__warps_eligible.avg.per_cycle_active",),
    "samples": ("smsp__pcsamp_sample_count",),
}

INGREDIENTS: dict[str, tuple[str, ...]] = {
    "dram_percent": (f"gpu__dram_throughput{ELAPSED}", f"dram__throughput{ELAPSED}"),
    "dram_read": ("dram__bytes_read.sum", "dram__bytes_op_read.sum"),
    "dram_written": ("dram__bytes_write.sum", "dram__bytes_op_write.sum"),
    "dram_read_rate": ("dram__bytes_read.sum.per_second", "dram__bytes_op_read.sum.per_second"),
    "dram_write_rate": ("dram__bytes_write.sum.per_second", "dram__bytes_op_write.sum.per_second"),
    "dram_bytes_per_cycle": ("dram__bytes.sum.peak_sustained",),
    "dram_clock": ("dram__cycles_elapsed.avg.per_second",),
    "l2_percent": (f"lts__throughput{ELAPSED}",),
    "l2_hit_percent": ("lts__t_sector_hit_rate.pct",),
    "l2_read": ("l1tex__m_xbar2l1tex_read_bytes.sum",),
    "l2_written": ("l1tex__m_l1tex2xbar_write_bytes.sum",),
    "l1_percent": (f"l1tex__throughput{ELAPSED}", f"l1tex__throughput{ACTIVE}"),
    "l1_hit_percent": ("l1tex__t_sector_hit_rate.pct",),
    "global_load_sectors": ("l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",),
    "global_store_sectors": ("l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",),
    "global_load_bytes_per_sector": ("smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.ratio",),
    "global_store_bytes_per_sector": ("smsp__sass_average_data_bytes_per_sector_mem_global_op_st.ratio",),
    "local_load_sectors": ("l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",),
    "local_store_sectors": ("l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum",),
    "local_sectors": ("memory_l2_theoretical_sectors_local", "memory_l2_sectors_local"),
    "all_shared_wavefronts": ("l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",),
    "shared_load_wavefronts": ("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",),
    "shared_store_wavefronts": ("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",),
    "shared_atomic_wavefronts": ("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum",),
    "shared_copy_wavefronts": ("smsp__sass_l1tex_data_pipe_lsu_wavefronts_mem_shared_op_ldgsts.sum",),
    "shared_matrix_instructions": ("smsp__sass_inst_executed_op_shared_gmma.sum",),
    "cached_copy_bytes": ("l1tex__t_bytes_pipe_lsu_mem_global_op_ldgsts_cache_access.sum",),
    "uncached_copy_bytes": ("sm__sass_l1tex_m_xbar2l1tex_read_bytes_mem_global_op_ldgsts_cache_bypass.sum",),
    "shared_load_conflicts": ("l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",),
    "shared_store_conflicts": ("l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",),
    "writeback_percent": (f"sm__mio2rf_writeback_active{ELAPSED}",),
    "ideal_sectors": ("memory_l2_theoretical_sectors_global_ideal", "memory_l2_sectors_global_ideal"),
    "ideal_wavefronts": ("memory_l1_wavefronts_shared_ideal", "memory_l1_sectors_shared_ideal"),
    "global_loads": ("sass__inst_executed_global_loads", "smsp__sass_inst_executed_op_global_ld.sum"),
    "shared_loads": ("sass__inst_executed_shared_loads", "smsp__sass_inst_executed_op_shared_ld.sum"),
    "local_loads": ("sass__inst_executed_local_loads", "smsp__sass_inst_executed_op_local_ld.sum"),
    "local_stores": ("sass__inst_executed_local_stores", "smsp__sass_inst_executed_op_local_st.sum"),
    "thread_instructions": ("thread_inst_executed_true",),
    "tensor_core_percent": (f"sm__pipe_tc_cycles_active{ELAPSED}",),
    "static_shared": ("launch__shared_mem_per_block_static",),
    "driver_shared": ("launch__shared_mem_per_block_driver",),
    "dynamic_shared": ("launch__shared_mem_per_block_dynamic",),
}
"""Values that figures are worked out from."""

_CAPTURE_RECIPES = {
    "global_ratio": ("global_sectors", "ideal_sectors"),
    "shared_ratio": ("shared_wavefronts", "ideal_wavefronts"),
    "local_bytes": ("local_load_sectors", "local_store_sectors"),
    "local_instructions": ("local_loads", "local_stores"),
}
# A capture fails if it names a metric that the GPU lacks, and Blackwell spells these with `_op`.
_EITHER_SPELLING = {
    "dram_read": r"regex:^dram__bytes(_op)?_read\.sum$",
    "dram_written": r"regex:^dram__bytes(_op)?_write\.sum$",
    "dram_read_rate": r"regex:^dram__bytes(_op)?_read\.sum\.per_second$",
    "dram_write_rate": r"regex:^dram__bytes(_op)?_write\.sum\.per_second$",
}
_FAMILY_PATTERNS = (
    *(pattern.pattern for pattern in (SAMPLED_STALL, AVERAGE_STALL, PIPE, OCCUPANCY_LIMIT, TENSOR_RATE)),
    r"sm__ops_path_tensor_\w+(?<!sparsity_on)\.sum\.peak_sustained",
    r"launch__(?:grid|block)_dim_[xyz]",
    re.escape(THREAD_OPS).replace(r"\{\}", "[dfh](?:add|mul|fma)2?"),
    re.escape(PEAK_OPS).replace(r"\{\}", "[dfh]fma"),
)


FAMILIES = "|".join(_FAMILY_PATTERNS)
"""Matches the metrics that are found by their pattern."""
FIXED = (
    DURATION,
    DEVICE,
    DEVICE_NUMBER,
    *(name for names in (FIGURES | INGREDIENTS).values() for name in names),
)


def summary_metrics(present: Iterable[str], extra: Sequence[str] = ()) -> list[str]:
    """Those that go into a launch's figures, and those in `extra`."""
    wanted, in_family = {*FIXED, *extra}, re.compile(FAMILIES).fullmatch
    return [name for name in present if name in wanted or in_family(name)]


def metrics_to_capture(counters: Sequence[str]) -> list[str]:
    known = FIGURES | INGREDIENTS | {"duration_ns": (DURATION,)}
    known |= {key: (pattern,) for key, pattern in _EITHER_SPELLING.items()}
    parts = (part for name in counters for part in _CAPTURE_RECIPES.get(name, (name,)))
    return list(dict.fromkeys([DURATION, *(known.get(part, (part,))[0] for part in parts)]))
