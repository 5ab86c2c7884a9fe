"""Programs and libraries on a host."""

from dataclasses import dataclass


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
