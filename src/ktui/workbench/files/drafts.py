"""Keeps the unsaved text of an edit on disk, so that it outlives a closed terminal or a crash."""

import contextlib
import hashlib
import os
from pathlib import Path

from ktui.model.errors import InputError
from ktui.model.location import LOCAL
from ktui.storage.files import write_file
from ktui.storage.folders import state_folder
from ktui.workbench.files.documents import Document

_FOLDER = "unsaved-1"
_NAME_LENGTH = 40


class Draft:
    """Of one version of one file. Its name says which, so it is never put over another version."""

    def __init__(self, document: Document) -> None:
        location = document.location
        path = os.path.realpath(location.path) if location.host == LOCAL else location.path
        self._place = _digest(os.fsencode(f"{location.host}:{path}"))
        name = f"{self._place}-{_digest(document.data)}-{location.name[-_NAME_LENGTH:]}"
        self.path = state_folder() / _FOLDER / name

    def read(self) -> str | None:
        with contextlib.suppress(OSError, ValueError):
            return self.path.read_text(encoding="utf-8")
        return None

    def of_other_versions(self) -> list[Path]:
        return sorted(set(self.path.parent.glob(f"{self._place}-*")) - {self.path})

    def keep(self, text: str) -> None:
        with contextlib.suppress(InputError, OSError):
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            write_file(self.path, text)

    def drop(self) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
