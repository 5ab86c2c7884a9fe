"""What to do about a finding, in Triton."""

from ktui.languages.features.advice import Advice

_SPILLS = "Shrink the blocks, or raise num_warps to spread them over more threads. Drop any maxnreg."
_ACTIONS = {
    "stall/memory": (
        "Raise num_stages so that loads run ahead, in tl.range for a loop with no tl.dot, and widen the "
        "accesses that the margin shows as narrow."
    ),
    "stall/shared": "Remove the layout conversions that the margin marks, as after tl.trans or tl.reshape.",
    "stall/sync": (
        "Reductions and layout conversions wait for every warp: lower num_warps, or add up a block in the "
        "loop and call tl.sum once after it."
    ),
    "stall/math": "Give tl.dot larger blocks, and raise num_stages so that other work overlaps it.",
    "stall/dependency": "Give each thread more independent elements: larger blocks, or lower num_warps.",
    "stall/control": "Use tl.where for short choices, and range for tl.static_range if the code is long.",
    "bound/compute-bound": (
        "Do less arithmetic per block: keep products in tl.dot, use a narrower dtype, and prefer tl.exp2."
    ),
    "bound/memory-bound": (
        "Move fewer bytes through that level: larger blocks reuse more, grouping the program ids helps L2, "
        "and a fused neighbour saves a trip to memory."
    ),
    "bound/balanced": "Compute and memory are equally busy: sweep the block sizes and num_stages together.",
    "bound/latency-bound": "Keep more loads in flight: raise num_stages, or give a program a larger block.",
    "bound/DRAM": (
        "Move fewer bytes to and from the device's memory: narrow the dtypes, use larger blocks, or fuse a "
        "neighbour."
    ),
    "bound/L1": "Use larger blocks, and num_stages of 2 or more, so that loads go straight to shared memory.",
    "bound/Shared": "Use larger blocks in tl.dot, and remove the layout conversions that the margin marks.",
    "bound/lsu": (
        "Loads and stores are the queue: make sizes and strides multiples of 16, or say so with "
        "tl.multiple_of, so that each access moves 16 bytes."
    ),
    "bound/xu": "Conversions and special functions are the queue: look for tl.float64, divisions and .to().",
    "low-occupancy/registers": "Use fewer registers per thread: smaller blocks, more num_warps, or maxnreg.",
    "low-occupancy/shared memory": "Use less shared memory: lower num_stages, or shrink tl.dot's blocks.",
    "low-occupancy/registers and shared memory": (
        "Shrink the blocks: one more program fits only if both registers and shared memory take less."
    ),
    "low-occupancy/block size": "Set num_warps to 4 or 8.",
    "low-occupancy/uneven work": "Even out the work between programs, and give short ones larger blocks.",
    "fp64/mixed": "Unless the precision is needed, pass float32 tensors and cast with .to(tl.float32).",
    "fp64/whole": "If tl.float32 is precise enough, it halves the bytes and runs on a faster pipe.",
    "uncoalesced": (
        "Make one tl.arange of the block walk the dimension whose stride is 1. Load it that way, and use "
        "tl.trans if the order must change."
    ),
    "hot-atomics": ("Add up with tl.sum first, so that a program makes one tl.atomic_add for each output."),
    "divergence": "Lay the block out so that a mask is the same for whole rows, or shrink it to the data.",
    "unused-tensor-cores": "If it is one, use tl.dot on blocks of float16, bfloat16 or float32.",
    "bank-conflicts": (
        "Triton chooses the shared layouts: try other block shapes or num_warps, remove a tl.trans, or set "
        "the layout yourself in Gluon."
    ),
    "small-grid": (
        "Launch more programs: use smaller blocks, or split the reduction over a grid axis and combine with "
        "tl.atomic_add."
    ),
    "tail-wave": (
        "Choose block sizes that make the grid a whole number of waves, or launch one program for each "
        "multiprocessor and loop over the tiles."
    ),
    "local-memory/spill": _SPILLS,
    "local-memory/array": "Look for a print, or a libdevice function such as sin, which keeps an array.",
    "local-memory/either": _SPILLS,
}
_TERMS = {"ceildiv": "triton.cdiv", "clear": "tl.zeros"}


class TritonAdvice(Advice):
    actions = _ACTIONS
    terms = _TERMS


FEATURE = TritonAdvice
