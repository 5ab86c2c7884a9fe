"""NVIDIA GPUs."""

from ktui.model.target import Target
from ktui.vendors.vendor import Vendor


def _target(name: str, description: str, shared_kib: int) -> Target:
    spec = {"kind": "cuda", "arch": name}
    return Target(name, "nvidia", description, spec, "cuda", {"shared": shared_kib * 1024})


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
    lacks={"assembly": "NVIDIA publishes no assembler for SASS. The Binary pane disassembles cubins."},
)
