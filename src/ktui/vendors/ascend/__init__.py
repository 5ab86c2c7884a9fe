"""Huawei Ascend NPUs."""

from ktui.model.target import Target
from ktui.vendors.vendor import Vendor

_KIB = 1024
_MEMORIES = {"L1": 512 * _KIB, "L0A": 64 * _KIB, "L0B": 64 * _KIB, "L0C": 256 * _KIB, "UB": 248 * _KIB}

VENDOR = Vendor(
    name="ascend",
    title="Ascend",
    package=__name__,
    targets=(Target("ascend", "ascend", "Ascend 950", "ascend", "cpp", _MEMORIES),),
    visibility_variables=("ASCEND_RT_VISIBLE_DEVICES",),
    lacks={"binary": "Ascend's instruction encoding is not public. Its objects open as ELF and hex."},
)
