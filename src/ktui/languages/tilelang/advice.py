"""What to do about a finding, in TileLang."""

from ktui.languages.features.advice import Advice

_ACTIONS = {
    "stall/memory": ("Prefetch with T.Pipelined and more num_stages, and move whole tiles with T.copy."),
    "stall/shared": ("Keep reused values in a T.alloc_fragment rather than reading the shared tile again."),
    "stall/sync": (
        "Do more work between barriers with a larger reduction tile, or overlap them with T.Pipelined."
    ),
    "stall/math": "Overlap T.gemm with other work through T.Pipelined, or give it larger tiles.",
    "stall/dependency": "Give each thread more independent elements: larger tiles, or T.unroll.",
    "stall/control": (
        "Use fewer branches, and T.serial for T.unroll if the code outgrows the instruction cache."
    ),
    "bound/compute-bound": (
        "Do less arithmetic per tile: keep products in T.gemm, use a narrower dtype, and prefer T.exp2."
    ),
    "bound/memory-bound": (
        "Move fewer bytes through that level: larger tiles reuse more, T.use_swizzle helps L2, and a fused "
        "neighbour saves a trip to memory."
    ),
    "bound/balanced": ("Compute and memory are equally busy: sweep the tile sizes and num_stages together."),
    "bound/latency-bound": (
        "Overlap loads with arithmetic: loop with T.Pipelined and num_stages of 2 to 4, or use larger tiles."
    ),
    "bound/DRAM": (
        "Move fewer bytes to and from the device's memory: narrow the dtypes, use larger tiles, or fuse a "
        "neighbour."
    ),
    "bound/L1": (
        "Make fewer trips through L1: use larger tiles, and loop with T.Pipelined and num_stages of 2 or "
        "more, so that copies go straight to shared memory."
    ),
    "bound/Shared": (
        "Read shared memory less: use larger tiles, and keep reused values in a T.alloc_fragment."
    ),
    "bound/lsu": (
        "Loads and stores are the queue: move whole tiles with T.copy, and keep reused values in a "
        "T.alloc_fragment."
    ),
    "bound/xu": (
        "Conversions and special functions are the queue: look for float64 constants, divisions and casts."
    ),
    "low-occupancy/registers": (
        "Use fewer registers per thread: smaller T.alloc_fragment tiles, or more threads in T.Kernel."
    ),
    "low-occupancy/shared memory": (
        "Use less shared memory per block: lower num_stages or shrink the T.alloc_shared tiles. More "
        "threads in T.Kernel also help."
    ),
    "low-occupancy/registers and shared memory": (
        "Shrink the tiles: one more block fits only if both T.alloc_fragment and T.alloc_shared take less."
    ),
    "low-occupancy/block size": "Set threads in T.Kernel to 128 or 256.",
    "low-occupancy/uneven work": (
        "Even out the work between the blocks of T.Kernel, and give very short blocks larger tiles."
    ),
    "fp64/mixed": (
        'Unless the precision is needed, make buffers "float32" and wrap constants in T.float32(...).'
    ),
    "fp64/whole": ('If "float32" is precise enough, it halves the bytes and runs on a faster pipe.'),
    "uncoalesced": (
        "Move whole tiles with T.copy, through a T.alloc_shared buffer if the order must change, and make "
        "the last T.Parallel index walk the tensor's last dimension."
    ),
    "hot-atomics": (
        "Add up in a T.alloc_fragment with T.reduce_sum first, so that a block makes one T.atomic_add for "
        "each output, or split the reduction less."
    ),
    "divergence": (
        "Branch on block or tile indices rather than element indices, and use T.if_then_else for short "
        "choices inside T.Parallel."
    ),
    "unused-tensor-cores": (
        "If it is one, replace the inner loops with T.gemm on shared tiles of float16, bfloat16 or float32."
    ),
    "bank-conflicts": (
        "Swizzle the tile with T.annotate_layout({tile: tilelang.layout.make_swizzled_layout(tile)}), or "
        "pad the last dimension of its T.alloc_shared."
    ),
    "small-grid": (
        "Give T.Kernel more blocks: use smaller tiles, or split the reduction over a grid axis and combine "
        "with T.atomic_add."
    ),
    "tail-wave": ("Choose tile sizes that make the grid a whole number of waves, or loop with T.Persistent."),
    "partial-warps": "Make threads in T.Kernel a multiple of $warp_size.",
    "local-memory/spill": (
        "Shrink the T.alloc_fragment tiles, or give T.Kernel more threads to spread them over."
    ),
    "local-memory/array": (
        "Index T.alloc_local arrays only by T.unroll loops, or move them to T.alloc_shared."
    ),
    "local-memory/either": (
        "Shrink the T.alloc_fragment tiles, or give T.Kernel more threads to spread them over. Index "
        "T.alloc_local arrays only by T.unroll loops, or move them to T.alloc_shared."
    ),
}
_TERMS = {"ceildiv": "T.ceildiv", "clear": "T.clear"}


class TileLangAdvice(Advice):
    actions = _ACTIONS
    terms = _TERMS


FEATURE = TileLangAdvice
