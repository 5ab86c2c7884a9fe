"""Assembles and links in a temporary folder."""

import contextlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext
from ktui.worker.jobs.commands import run_logged


@dataclass(frozen=True)
class ToolRun:
    data: bytes | None
    """The object that the last command wrote, or `None` if a command failed."""
    output: str
    commands: tuple[tuple[str, ...], ...] = ()
    path: str = ""
    """The name under which the assembler saw the source."""


@job
def build(
    context: JobContext,
    source: bytes,
    path: str,
    clang: list[str],
    linker: list[str] | None,
    include_folders: list[str],
) -> ToolRun:
    """Uses the file at `path` if it holds `source`, so that the command can be run again by hand."""
    path = _absolute(path) if path else ""
    includes = [f"-I{_absolute(place)}" for place in (os.path.dirname(path), *include_folders) if place]
    with tempfile.TemporaryDirectory(prefix="ktui-asm-") as folder:
        if not _holds(path, source):
            path = "./source.s"
            with open(os.path.join(folder, path), "wb") as file:
                file.write(source)
        steps = [[*clang, *includes, "-c", path, "-o", "kernel.o"]]
        if linker:
            steps.append([*linker, "-shared", "kernel.o", "-o", "kernel.co"])
        output, data, ran = "", None, []
        for argv in steps:
            done = run_logged(context, argv, cwd=folder)
            ran.append(tuple(argv))
            output += (done.stdout + done.stderr).decode(errors="replace")
            if done.returncode:
                break
        else:
            with open(os.path.join(folder, steps[-1][-1]), "rb") as file:
                data = file.read()
    return ToolRun(data, output, tuple(ran), path)


@job
def link(context: JobContext, data: bytes, linker: list[str]) -> ToolRun:
    with tempfile.TemporaryDirectory(prefix="ktui-link-") as folder:
        Path(folder, "kernel.o").write_bytes(data)
        done = run_logged(context, [*linker, "-shared", "kernel.o", "-o", "kernel.co"], cwd=folder)
        linked = None if done.returncode else Path(folder, "kernel.co").read_bytes()
    return ToolRun(linked, (done.stdout + done.stderr).decode(errors="replace"))


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _holds(path: str, source: bytes) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(len(source) + 1) == source
    return False
