"""Estimates how many of a kernel's warps fit on one compute unit."""

from ktui.model.kernel import Resources
from ktui.model.occupancy import Residency
from ktui.vendors import find_vendor, known_target
from ktui.vendors.features.occupancy import Occupancy

_USUAL_BLOCKS = (256, 128, 64, 32, 512, 1024)


def residency(target: str, threads: int, registers: int, shared_bytes: int) -> Residency | None:
    known = known_target(target)
    vendor = find_vendor(known.vendor) if known else None
    if not (vendor and vendor.has(Occupancy)):
        return None
    return vendor.feature(Occupancy).estimate(target, threads, registers, shared_bytes)


def occupancy_of(target: str, resources: Resources) -> Residency | None:
    """Until a launch shows the size of a block, it is for the stated maximum, or else for the best size."""
    if resources.registers is None:
        return None
    known = resources.threads or resources.max_threads
    sizes = (known,) if known else _USUAL_BLOCKS
    found = (residency(target, size, resources.registers, resources.shared_bytes or 0) for size in sizes)
    return max(filter(None, found), key=lambda one: one.fraction, default=None)
