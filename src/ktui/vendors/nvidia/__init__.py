"""NVIDIA GPUs."""

import re

from ktui.model.target import Target
from ktui.vendors.vendor import Vendor

_SHARED_KIB = {70: 96, 72: 96, 87: 163, 100: 227, 101: 227, 103: 227, 110: 227, 120: 99, 121: 99}
"""By compute capability, for GPUs that are not listed. Where it is not known, nothing is checked."""


def _target(name: str, description: str, shared_kib: int | None) -> Target:
    limits = {"shared": shared_kib * 1024} if shared_kib else {}
    return Target(name, "nvidia", description, {"kind": "cuda", "arch": name}, "cuda", limits)


def _unlisted_target(name: str) -> Target | None:
    match = re.fullmatch(r"sm_([5-9]\d|1\d\d)(?:(?<=\d{3})[af])?", name)
    return _target(name, f"NVIDIA {name}", _SHARED_KIB.get(int(match[1]))) if match else None


VENDOR = Vendor(
    name="nvidia",
    title="NVIDIA",
    package=__name__,
    targets=(
        _target("sm_90a", "Hopper: H100, H200", 227),
        _target("sm_80", "Ampere: A100", 163),
        _target("sm_100a", "Blackwell: B200", 227),
        _target("sm_103a", "Blackwell: B300", 227),
        _target("sm_120a", "Blackwell: RTX 50, with block-scaled MMA", 99),
        _target("sm_120", "Blackwell: RTX 50", 99),
        _target("sm_90", "Hopper, without its own instructions", 227),
        _target("sm_89", "Ada: L40, RTX 40", 99),
        _target("sm_86", "Ampere: A10, RTX 30", 99),
        _target("sm_75", "Turing: T4", 64),
    ),
    visibility_variables=("CUDA_VISIBLE_DEVICES",),
    unlisted_target=_unlisted_target,
    lacks={"assembly": "NVIDIA publishes no assembler for SASS. The Binary pane disassembles cubins."},
)
