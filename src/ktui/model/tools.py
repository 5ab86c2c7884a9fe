"""Programs and libraries on a host."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class ToolSpec:
    """How to find a tool. Folders may hold globs, `~` and `$VARIABLES` of the host."""

    name: str
    vendor: str
    install: str
    """How to get it, in one sentence."""
    files: tuple[str, ...] = ()
    """File names or globs to try, when they differ from `name`."""
    folders: tuple[str, ...] = ()
    wheel_folders: tuple[str, ...] = ()
    """Below site-packages."""
    version_args: tuple[str, ...] = ("--version",)
    """Empty for a file that is not run. Its version is then in its text or, for a library, in its name."""
    version_pattern: str = r"(?i)(?:version|release)\W*v?(\d+(?:\.\d+)+)"
    """The first group that matches is the version."""
    must_print: str = ""
    """Text without which the program lacks what this spec stands for."""
    newest_wins: bool = False
    """Whether a later major version beats an earlier place in the search."""
    setting: str = ""
    """Its key in the config's `[tools]` table, when that differs from `name`."""
    use: str = ""
    """What it is for, in a few words."""


@dataclass(frozen=True)
class Tool:
    """What a search for a program, a library or a Python package came to."""

    name: str
    vendor: str
    status: Literal["searching", "found", "missing", "broken"]
    path: str | None = None
    version: str | None = None
    origin: str | None = None
    """The step of the search that gave `path`."""
    configured: bool = False
    """Whether the user named `path`."""
    problem: str | None = None
    """Why what is at `path` cannot be used."""
    alternatives: tuple[str, ...] = ()
    looked_in: tuple[str, ...] = ()
    install: str = ""
    use: str = ""
    built_with: Mapping[str, str] = field(default_factory=dict)
    """What a package records of its build, such as torch's `cuda` or `hip` version."""

    @property
    def found(self) -> bool:
        return self.status == "found"

    @property
    def stale(self) -> bool:
        """Whether the user named a path that does not work."""
        return self.status == "broken" and self.configured


@dataclass(frozen=True)
class Completed:
    """A program that ran to its end."""

    argv: tuple[str, ...]
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def error_text(self) -> str:
        return self.stderr.decode(errors="replace")
