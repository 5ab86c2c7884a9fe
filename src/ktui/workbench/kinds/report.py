"""A profiler's report, or a capture that ktui saved."""

from ktui.model.probe import Probe
from ktui.vendors.features.reports import Reports
from ktui.vendors.registry import features

SAVED_SUFFIX = ".ktui-profile"
SAVED_MAGIC = b"ktui-profile "


def is_saved(probe: Probe) -> bool:
    return not probe.is_folder and (probe.head.startswith(SAVED_MAGIC) or probe.suffix == SAVED_SUFFIX)


def recognises(probe: Probe) -> bool:
    return is_saved(probe) or any(reader.recognises(probe) for reader in features(Reports))
