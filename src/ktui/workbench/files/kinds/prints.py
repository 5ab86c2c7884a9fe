"""A saved log of what kernels printed."""

import re

from ktui.model.probe import Probe
from ktui.vendors.features.prints import PrintFormat
from ktui.vendors.registry import features
from ktui.worker.jobs.decoding import decode_text

_TILELANG = r"msg='.{0,1000}' BlockIdx=[(\d]|Device assert failed:"


def recognises(probe: Probe) -> bool:
    if probe.is_folder or probe.suffix == ".py":
        return False
    markers = "|".join([_TILELANG, *(reader.marker for reader in features(PrintFormat))])
    return re.search(rf"^[ \t]{{0,16}}(?:{markers})", decode_text(probe.head), re.MULTILINE) is not None
