"""Where a file is, and a place inside a kernel."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

LOCAL = "local"

_REMOTE = re.compile(r"(?P<host>[^/:]+):(?P<path>.*)", re.DOTALL)


@dataclass(frozen=True)
class Location:
    path: str
    host: str = LOCAL

    @classmethod
    def parse(cls, text: str) -> "Location":
        """Reads `PATH` or `HOST:PATH`, as scp does: a slash before the colon makes it a plain path."""
        remote = _REMOTE.fullmatch(text)
        return cls(remote["path"] or ".", remote["host"]) if remote else cls(text)

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name or self.path

    def __str__(self) -> str:
        return self.path if self.host == LOCAL else f"{self.host}:{self.path}"


@dataclass(frozen=True)
class Place:
    """The one cursor that the panes share. A pane uses the parts that it knows."""

    file: str | None = None
    line: int | None = None
    """Counted from 1."""
    kernel: str | None = None
    address: int | None = None
    """Of an instruction, from the start of its kernel."""
    exact: bool = True
