"""Tells the binary of a kernel that ktui has built about that kernel's launch."""

from ktui.model.kernel import Kernel
from ktui.vendors import find_vendor, known_target
from ktui.vendors.features.toolchain import Toolchain
from ktui.workbench.binary.launches import CachedLaunch


def built_launch(kernel: Kernel) -> CachedLaunch | None:
    """For a kernel whose shared memory is all added by its launch, as Triton's is."""
    used, target = kernel.resources, known_target(kernel.target)
    if not (kernel.listings and kernel.symbols and used.threads and target):
        return None
    vendor = find_vendor(target.vendor)
    warp_size = vendor.feature(Toolchain).device_properties(target)["warp_size"]
    return CachedLaunch(
        kernel.symbols[0], used.shared_bytes or 0, used.threads // warp_size, kernel.first_launch
    )
