"""A Chrome-format trace, or a file or folder of a vendor's own traces."""

import re
import zlib

from ktui.model.probe import Probe
from ktui.vendors.features.traces import Traces
from ktui.vendors.registry import features

_CHROME = re.compile(
    rb'(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*(?:\{.*"traceEvents"|\[\s*\{.*"ph"\s*:)', re.DOTALL
)
_CHROME_NAME = re.compile(r"(?:^|/)(?:[^/]*trace[^/]*\.json|[^/]*\.chrome_trace)(?:\.gz)?$", re.IGNORECASE)
_HEAD_BYTES = 2**20


def recognises(probe: Probe) -> bool:
    readers = features(Traces)
    if not probe.is_folder:
        return is_chrome(probe) or any(reader.claims(probe) for reader in readers)
    # A folder of kernels is for browsing, though there be a trace somewhere in it.
    if any(
        "/" not in entry and entry.lower().endswith(".py") and not entry.startswith("source_")
        for entry in probe.entries
    ):
        return False
    near = Probe(probe.path, True, entries=[entry for entry in probe.entries if entry.count("/") <= 1])
    return bool(chrome_files(near)) or any(reader.find(near) for reader in readers)


def is_chrome(file: Probe) -> bool:
    head = file.head
    if head.startswith(b"\x1f\x8b"):
        try:
            head = zlib.decompressobj(31).decompress(head, _HEAD_BYTES)
        except zlib.error:
            return False
    return bool(_CHROME.match(head.replace(b"\0", b"")))


def chrome_files(folder: Probe) -> list[str]:
    """Those that are named as profilers name them."""
    return [entry for entry in folder.entries if "race" in entry.lower() and _CHROME_NAME.search(entry)]
