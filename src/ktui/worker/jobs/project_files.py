"""Lists a project's files as its version control sees them, and keeps copies of them on another host."""

import contextlib
import json
import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field

from ktui.model.subject import Entry
from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext
from ktui.worker.jobs import entries, files

FILE_LIMIT = 20_000
FILE_BYTES = 2**20
TOTAL_BYTES = 64 * 2**20

_DEPTH = 12
_GIT_SECONDS = 20
# A repository's own config may name a program as its file system monitor.
_LIST = ("-c", "core.fsmonitor=", "ls-files", "-z", "--cached", "--others", "--exclude-standard")


@dataclass(frozen=True)
class Changes:
    """What a host lacks of a project. Paths are absolute."""

    root: str
    stamps: dict[str, str] = field(default_factory=dict)
    """Those of all files that travel, changed or not."""
    contents: dict[str, bytes] = field(default_factory=dict)
    programs: list[str] = field(default_factory=list)
    """Those of `contents` that may be executed."""
    left_out: list[str] = field(default_factory=list)


def versioned_files(folder: str) -> list[str] | None:
    """Returns the paths below the folder that git tracks or does not ignore. `None` outside a repository."""
    if not (git := shutil.which("git")) or not os.path.isabs(git):
        return None
    try:
        listed = subprocess.run(
            [git, *_LIST], cwd=folder, capture_output=True, timeout=_GIT_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    names = dict.fromkeys(os.fsdecode(listed.stdout).split("\0")[:-1])
    for module in _submodules(folder, names):
        del names[module]
        names |= dict.fromkeys(f"{module}/{name}" for name in versioned_files(f"{folder}/{module}") or ())
    return list(names)


def plain_files(folder: str) -> list[str]:
    """Returns the paths below the folder, less hidden files and environments."""
    return [name for name in files.list_files(folder, FILE_LIMIT, _DEPTH) if "/." not in f"/{name}"]


def _submodules(folder: str, names: dict[str, None]) -> list[str]:
    if ".gitmodules" not in names:
        return []
    paths = {name: os.path.join(folder, name) for name in names}
    return [
        name for name, path in paths.items() if os.path.exists(f"{path}/.git") and not os.path.islink(path)
    ]


def changes(script: str, entry: Entry, known: dict[str, str]) -> Changes | None:
    """Compares the script's project with the stamps in `known`. `None` if only its imports travel."""
    root = entries.marked_root(script)
    names = versioned_files(root) if root else None
    if root and not names and entries.entry_of(script, entry) != Entry():
        names = plain_files(root)
    if not (root and names):
        return None
    found, room = Changes(root), TOTAL_BYTES
    paths = [os.path.join(root, name) for name in names]
    # Code comes first, since the limits may leave no room for all.
    for path in sorted(
        {*paths, *_generated_modules(paths)}, key=lambda path: (not path.endswith(".py"), path)
    ):
        with contextlib.suppress(OSError):
            status = os.stat(path)
            leads_outside = os.path.islink(path) and not _lies_in(path, root)
            if not stat.S_ISREG(status.st_mode):
                continue
            if leads_outside or status.st_size > min(FILE_BYTES, room) or len(found.stamps) >= FILE_LIMIT:
                found.left_out.append(path)
                continue
            room -= status.st_size
            if known.get(path) != files.stamp_of(status):
                with open(path, "rb") as file:
                    found.contents[path] = file.read()
                if status.st_mode & stat.S_IXUSR:
                    found.programs.append(path)
            found.stamps[path] = files.stamp_of(status)
    return found


def _lies_in(path: str, folder: str) -> bool:
    return os.path.realpath(path).startswith(os.path.join(os.path.realpath(folder), ""))


def _generated_modules(paths: list[str]) -> Iterator[str]:
    """A package needs all its modules, also those that a build writes and git ignores, such as `_version`."""
    for package in (os.path.dirname(path) for path in paths if os.path.basename(path) == "__init__.py"):
        with contextlib.suppress(OSError):
            yield from (os.path.join(package, name) for name in os.listdir(package) if name.endswith(".py"))


@job
def changes_there(context: JobContext, script: str, entry: Entry, known: dict[str, str]) -> Changes | None:
    return changes(script, entry, known)


@job
def mirror(
    context: JobContext, record: str, contents: dict[str, bytes], programs: list[str], removed: list[str]
) -> list[str]:
    """Updates the copies, whose stamps the file `record` keeps. Returns those that a run has changed."""
    stamps: dict[str, str | None] = {}
    with contextlib.suppress(FileNotFoundError), open(record) as file:
        stamps = json.load(file)
    for path in removed:
        stamps.pop(path, None)
        with contextlib.suppress(OSError):
            os.unlink(path)
    for path, data in contents.items():
        if os.path.isdir(path):
            shutil.rmtree(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as copy:
            copy.write(data)
        os.chmod(path, 0o700 if path in programs else 0o600)
        stamps[path] = files.stamp(path)
    if contents or removed:
        files.replace_file(record, json.dumps(stamps).encode())
    return [path for path, stamp in stamps.items() if files.stamp(path) != stamp]
