"""Assembly source: by its suffix, or by what a vendor sees in its text."""

from ktui.model.probe import Probe
from ktui.storage.decoding import decode_text
from ktui.vendors.features.assembly import Assembly
from ktui.vendors.registry import features

SUFFIXES = (".s", ".asm")
_OTHER_SOURCE = (".py", ".cu", ".hip")


def recognises(probe: Probe) -> bool:
    if probe.is_folder or probe.suffix in _OTHER_SOURCE:
        return False
    text = decode_text(probe.head)
    if "\0" in text:
        return False
    return probe.suffix in SUFFIXES or any(vendor.recognises(text) for vendor in features(Assembly))
