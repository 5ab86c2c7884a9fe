"""A profiler's report, or a capture that ktui saved."""

from ktui.formats.compression import inner_head, inner_name, is_compressed
from ktui.model.probe import Probe
from ktui.vendors.features.reports import Reports
from ktui.vendors.registry import features

SAVED_SUFFIX = ".ktui-profile"
SAVED_MAGIC = b"ktui-profile "


def is_saved(probe: Probe) -> bool:
    return not probe.is_folder and (probe.head.startswith(SAVED_MAGIC) or probe.suffix == SAVED_SUFFIX)


def is_packed(probe: Probe) -> bool:
    """A name that ends in `z`, as `.ncu-repz` does, is the profiler's own packing, which its reader knows."""
    own = inner_name(probe.name) == probe.name and probe.suffix.endswith("z") and _is_report(probe)
    return is_compressed(probe.head) and not own


def recognises(probe: Probe) -> bool:
    if is_packed(probe):
        probe = Probe(inner_name(probe.path), False, inner_head(probe.head))
    return _is_report(probe)


def _is_report(probe: Probe) -> bool:
    # The names of a database's tables may lie anywhere in it, so its suffix has to do.
    is_export = probe.is_sqlite and (probe.suffix == ".sqlite" or probe.name.endswith("results.db"))
    return is_export or is_saved(probe) or any(reader.recognises(probe) for reader in features(Reports))
