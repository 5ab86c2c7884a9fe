"""One numbering for every register, so that a set of them is the bits of an integer."""

import functools
from collections.abc import Iterator

VCC = 106
TTMP = 108
M0 = 124
EXEC = 126
SCC = 128
VGPR = 256
AGPR = VGPR + 1024
REGISTER_COUNT = AGPR + 256

FILES = {"s": (0, 106), "ttmp": (TTMP, 16), "v": (VGPR, 1024), "a": (AGPR, 256), "acc": (AGPR, 256)}
"""By prefix: the first number and the size."""

NAMED = {
    "vcc": (VCC, 2),
    "vcc_lo": (VCC, 1),
    "vcc_hi": (VCC + 1, 1),
    "exec": (EXEC, 2),
    "exec_lo": (EXEC, 1),
    "exec_hi": (EXEC + 1, 1),
    "m0": (M0, 1),
    "scc": (SCC, 1),
    "src_scc": (SCC, 1),
    "flat_scratch": (130, 2),
    "flat_scratch_lo": (130, 1),
    "flat_scratch_hi": (131, 1),
}

VECTOR_BITS = (1 << REGISTER_COUNT) - (1 << VGPR)


def register_bits(first: int, count: int = 1) -> int:
    return ((1 << count) - 1) << first


def numbers_in(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


@functools.lru_cache(maxsize=4096)
def register_name(first: int, count: int = 1) -> str:
    for name, place in NAMED.items():
        if place == (first, count):
            return name
    for prefix, (base, size) in FILES.items():
        if base <= first < base + size:
            index = first - base
            return f"{prefix}{index}" if count == 1 else f"{prefix}[{index}:{index + count - 1}]"
    return ", ".join(map(register_name, range(first, first + count))) if count > 1 else "null"


def register_names(bits: int) -> str:
    """Such as `v[4:7], v9`."""
    runs: list[list[int]] = []
    for number in numbers_in(bits):
        if runs and sum(runs[-1]) == number:
            runs[-1][1] += 1
        else:
            runs.append([number, 1])
    return ", ".join(register_name(first, count) for first, count in runs)
