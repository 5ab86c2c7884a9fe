"""Huawei Ascend NPUs."""

from ktui.model.target import Target
from ktui.vendors.vendor import Vendor

_MEMORY_KIB = {"L1": 512, "L0A": 64, "L0B": 64, "L0C": 256, "UB": 248, "SS": 3}
_MEMORIES = {name: size * 1024 for name, size in _MEMORY_KIB.items()}

VENDOR = Vendor(
    name="ascend",
    title="Ascend",
    package=__name__,
    targets=(Target("ascend", "ascend", "Ascend 950", "ascend", "cpp", _MEMORIES),),
    visibility_variables=("ASCEND_RT_VISIBLE_DEVICES",),
    lacks={"binary": "Ascend's instruction encoding is not public. Its objects open as ELF and hex."},
)
