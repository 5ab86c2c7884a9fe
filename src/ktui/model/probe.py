"""A first look at a path."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath


@dataclass(frozen=True)
class Probe:
    path: str
    """Absolute, on its host."""
    is_folder: bool
    head: bytes = b""
    """Up to the first 64 KiB of a file."""
    size: int = 0
    entries: Sequence[str] = ()
    """Relative paths of the files below a folder, the shallowest first."""
    tables: Sequence[str] = ()
    """The names in an SQLite file, once it has been opened."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def is_sqlite(self) -> bool:
        return self.head.startswith(b"SQLite format 3\0")

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix.lower()
