"""A fourth vendor, outside ktui's package: a target, a device and a report format."""

from ktui.model.target import Target
from ktui.vendors import Vendor

VENDOR = Vendor(
    name="toy",
    title="Toy",
    package=__name__,
    targets=(
        Target("toy1", "toy", "The first toy", {"kind": "hip", "mcpu": "gfx942"}, "hip", {"shared": 7168}),
    ),
    lacks={"debugger": "Toys are debugged by shaking them."},
)
