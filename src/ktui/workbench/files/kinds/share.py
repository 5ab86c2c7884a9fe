"""A `.ktui` file: a zip archive that starts with its manifest."""

from ktui.model.probe import Probe

SUFFIX = ".ktui"
MANIFEST = "ktui-share.json"
ZIP_MAGIC = b"PK\x03\x04"

_FIRST_NAME_AT = 30


def recognises(probe: Probe) -> bool:
    if probe.is_folder:
        return False
    is_ours = probe.head.startswith(ZIP_MAGIC) and probe.head.startswith(MANIFEST.encode(), _FIRST_NAME_AT)
    return is_ours or probe.suffix == SUFFIX
