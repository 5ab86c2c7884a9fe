"""A saved log of what kernels printed."""

import re

from ktui.languages.features.prints import LanguagePrints
from ktui.languages.registry import language_features
from ktui.model.probe import Probe
from ktui.storage.decoding import decode_text
from ktui.vendors.features.prints import PrintFormat
from ktui.vendors.registry import features


def print_formats() -> list[LanguagePrints | PrintFormat]:
    return [*language_features(LanguagePrints), *features(PrintFormat)]


def recognises(probe: Probe) -> bool:
    if probe.is_folder or probe.suffix == ".py":
        return False
    markers = "|".join(reader.marker for reader in print_formats() if reader.marker)
    return re.search(rf"^[ \t]{{0,16}}(?:{markers})", decode_text(probe.head), re.MULTILINE) is not None
