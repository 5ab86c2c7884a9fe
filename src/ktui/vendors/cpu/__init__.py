"""The host's own processor."""

from ktui.model.target import Target
from ktui.vendors.vendor import Vendor

VENDOR = Vendor(
    name="cpu",
    title="CPU",
    package=__name__,
    targets=(Target("cpu", "cpu", "The host's processor, as a preview of the maths", "c", "cpp", {}),),
)
