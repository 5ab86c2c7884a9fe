"""Which unit of the GPU an instruction keeps busy."""

import functools
from typing import Literal

InstructionClass = Literal["scalar", "vector", "tensor", "lds", "memory", "branch", "wait", "other"]

SCALAR_MEMORY = (
    *("s_load", "s_buffer_", "s_store", "s_atomic", "s_scratch_", "s_dcache", "s_memtime", "s_memrealtime"),
    *("s_prefetch_data", "s_atc_probe", "s_gl1_inv"),
)
VECTOR_MEMORY = ("buffer_", "tbuffer_", "global_", "flat_", "scratch_", "image_", "tensor_", "cluster_")
MATRIX = ("v_mfma", "v_smfmac", "v_wmma", "v_swmmac")
JUMPS = (
    *("s_branch", "s_cbranch", "s_setpc", "s_set_pc", "s_swappc", "s_swap_pc", "s_call", "s_add_pc"),
    *("s_endpgm", "s_rfe"),
)

CALLS = ("s_swappc", "s_swap_pc", "s_call")
COMPUTED_JUMPS = ("s_setpc", "s_set_pc", "s_add_pc")
READS_PC = ("s_getpc", "s_get_pc")

_PREFIXES: tuple[tuple[InstructionClass, tuple[str, ...]], ...] = (
    ("wait", ("s_wait", "s_barrier", "s_sleep", "s_nop", "v_nop", "s_delay_alu")),
    ("branch", JUMPS),
    ("memory", (*SCALAR_MEMORY, *VECTOR_MEMORY)),
    ("other", ("s_code_end", "s_sendmsg", "s_setprio", "s_clause", "s_trap", "s_ttrace", "s_version")),
    ("other", ("s_icache", "s_prefetch_inst", "s_inst_prefetch", "s_sethalt", "s_set_vgpr_msb", "v_illegal")),
    ("tensor", MATRIX),
    ("lds", ("ds_", "lds_")),
    ("vector", ("v_",)),
    ("scalar", ("s_",)),
)


@functools.lru_cache(maxsize=4096)
def classify(mnemonic: str) -> InstructionClass:
    """Scalar loads count as memory; barriers, sleeps and no-ops as waits."""
    mnemonic = mnemonic.strip().lower()
    return next((name for name, prefixes in _PREFIXES if mnemonic.startswith(prefixes)), "other")
