"""AMD GPUs."""

import re

from ktui.model.target import Target
from ktui.vendors.vendor import Vendor


def _target(name: str, description: str, lds_kib: int) -> Target:
    return Target(name, "amd", description, {"kind": "hip", "mcpu": name}, "hip", {"shared": lds_kib * 1024})


def _unlisted_target(name: str) -> Target | None:
    """A code object loads only on its own processor, so each one is a target."""
    match = re.fullmatch(r"(gfx(?:9|1\d)\d[\da-f])(?::(?:sramecc|xnack)[+-])*", name)
    if match is None:
        return None
    lds_kib = 320 if match[1].startswith("gfx125") else 160 if match[1] == "gfx950" else 64
    return _target(name, f"AMD {match[1]}", lds_kib)


VENDOR = Vendor(
    name="amd",
    title="AMD",
    package=__name__,
    targets=(
        _target("gfx942", "CDNA 3: MI300, MI325", 64),
        _target("gfx950", "CDNA 4: MI350, MI355", 160),
        _target("gfx90a", "CDNA 2: MI210, MI250", 64),
        _target("gfx1100", "RDNA 3", 64),
        _target("gfx1201", "RDNA 4", 64),
    ),
    visibility_variables=("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    unlisted_target=_unlisted_target,
)
