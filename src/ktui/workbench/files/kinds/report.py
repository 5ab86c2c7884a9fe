"""A profiler's report, or a capture that ktui saved."""

import codecs

from ktui.formats.compression import inner_head, inner_name, is_compressed
from ktui.model.probe import Probe
from ktui.storage.files import TEXT_LIMIT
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


def is_long_text(probe: Probe) -> bool:
    """A program may print any amount before its profiler does, so the start of its log need not tell."""
    is_wide = probe.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return len(probe.head) < probe.size <= TEXT_LIMIT and (is_wide or b"\0" not in probe.head)


def recognises(probe: Probe) -> bool:
    if is_packed(probe):
        probe = Probe(inner_name(probe.path), False, inner_head(probe.head))
    return _is_report(probe)


def _is_report(probe: Probe) -> bool:
    # The names of a database's tables may lie anywhere in it, so its suffix has to do.
    is_export = probe.is_sqlite and (probe.suffix == ".sqlite" or probe.name.endswith("results.db"))
    return is_export or is_saved(probe) or any(reader.recognises(probe) for reader in features(Reports))
