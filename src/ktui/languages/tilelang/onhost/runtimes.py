"""What TileLang knows of each runtime: its memory scopes, its dialects and how it finds the compiler."""

from collections.abc import Mapping
from dataclasses import dataclass

SYNTAX = "tir"
TILE_LOWERING = "LowerTileOp"
"""The pass that turns tile operations into the runtime's own instructions."""
LOOP_CONFLICT = "Layout infer conflict between"
"""It starts the error of a parallel loop whose fragments are in different threads."""

_MEMORIES: Mapping[str, Mapping[str, str]] = {
    "ascend": {
        "shared": "UB",
        "shared.l1": "L1",
        "shared.l0a": "L0A",
        "shared.l0b": "L0B",
        "shared.l0c": "L0C",
        "shared.ss": "SS",
    },
    "c": {},
}

COMPILER_FINDERS = {
    "hip": "tilelang.contrib.rocm:find_hipcc",
    "ascend": "tilelang.contrib.bisheng:find_bisheng_path",
}


@dataclass(frozen=True)
class Dialect:
    """Operations that only some targets have."""

    pattern: str
    """It is found in the IR of a kernel that uses them."""
    description: str
    targets: tuple[str, ...]
    """The first is suggested for such a kernel."""
    exclusive: bool = False
    """Whether those targets take no other kernels."""


DIALECTS = (
    Dialect(r"tcgen05|shared\.tmem", "tensor memory and tcgen05", ("sm_100a", "sm_103a")),
    Dialect(r"mma_gemm_blockscaled|gemm_blockscaled|mma_block_scale", "block-scaled MMA", ("sm_120a",)),
    Dialect(r"wgmma", "wgmma", ("sm_90a", "sm_90")),
    Dialect(r"tvm_mfma", "MFMA intrinsics", ("gfx942", "gfx950", "gfx90a")),
    Dialect(r"T\.ascend_|shared\.l[01]|SIM[TD]_VF", "TileLang's Ascend dialect", ("ascend",), exclusive=True),
)


def dialects_of(target: str) -> list[Dialect]:
    return [dialect for dialect in DIALECTS if target in dialect.targets]


def reserved_memory(source: str) -> dict[str, int]:
    """An Ascend kernel with a SimtVF block gives up part of UB to the context of its threads."""
    return {"UB": 32 * 1024} if "__simt_vf__" in source else {}


def scope_memory(scope: str, runtime: str) -> str | None:
    """Returns the name in `Target.memory_limits` of the memory that holds an IR scope."""
    memories = _MEMORIES.get(runtime, {"shared": "shared"})
    prefixes = [prefix for prefix in memories if scope.startswith(prefix)]
    return memories[max(prefixes, key=len)] if prefixes else None
