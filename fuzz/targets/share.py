"""`.ktui` files."""

import io
import zipfile

from fuzz.target import Target
from ktui.model.share import Part, Share
from ktui.model.task import Task
from ktui.workbench.kinds.share import MANIFEST, ZIP_MAGIC
from ktui.workbench.share import archive


def shares() -> list[bytes]:
    """An archive, and its manifest, which the target wraps so that the checksum holds."""
    whole = archive.encode(
        Share((Part("binary", "k.co", "saxpy", {"k.co": b"code"}),), {"ktui": "1"}, "2026-01-01")
    )
    with zipfile.ZipFile(io.BytesIO(whole)) as opened:
        return [whole, opened.read(opened.namelist()[0])]


def _share(data: bytes) -> None:
    if not data.startswith(ZIP_MAGIC):
        with zipfile.ZipFile(wrapped := io.BytesIO(), "w") as file:
            file.writestr(MANIFEST, data)
            file.writestr("1/k.co", b"code")
        data = wrapped.getvalue()
    archive.decode(data, "t", Task())


TARGETS = {
    "share": Target(_share, shares),
}
