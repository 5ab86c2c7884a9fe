"""Writing by rename, so that a kill leaves the old file or the new one, and no litter for long."""

import contextlib
import errno
import functools
import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO

from ktui.worker.core import wire

_TEMPORARY = re.compile(r"\..*\.ktui-[0-9a-f]{12}\.tmp", re.DOTALL)
_ABANDONED_SECONDS = 600
"""By age, because the writer may be on another machine, whose locks do not show."""


@contextlib.contextmanager
def replacing(
    path: str | os.PathLike[str], last_check: Callable[[], None] = lambda: None
) -> Iterator[BinaryIO]:
    """What is written takes the file's place at the end, and keeps its mode, owner and links."""
    path = os.path.realpath(path)
    temporary = temporary_beside(path)
    try:
        _refuse_read_only(path)
        with open(temporary, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(temporary, stat.S_IMODE(os.stat(path).st_mode))
            yield file
        last_check()
        if _is_more_than_its_bytes(path, temporary):
            _overwrite(path, temporary)
        else:
            os.replace(temporary, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)


def _refuse_read_only(path: str) -> None:
    """A rename needs only the folder's permission, and root needs none."""
    if os.path.isfile(path) and not (os.stat(path).st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only")


def _is_more_than_its_bytes(path: str, temporary: str) -> bool:
    """Whether a new file in its place would lose a hard link, its owner or an access list."""
    if not os.path.isfile(path):
        return False
    old, new = os.stat(path), os.stat(temporary)
    if old.st_nlink > 1 or (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        return True
    with contextlib.suppress(OSError, AttributeError):
        return bool(set(os.listxattr(path)) - set(os.listxattr(temporary)))
    return False


def _overwrite(path: str, temporary: str) -> None:
    """The file grows first, so that a full disk stops this before any old byte is gone."""
    with open(temporary, "rb") as source, open(path, "r+b", buffering=0) as target:
        data, size = source.read(), target.seek(0, os.SEEK_END)
        try:
            wire.write_all(target.fileno(), data[size:])
        except OSError:
            target.truncate(size)
            raise
        target.seek(0)
        wire.write_all(target.fileno(), data[:size])
        target.truncate(len(data))


def temporary_beside(path: str | os.PathLike[str]) -> str:
    """A new name for a file or folder. If a kill leaves it there, a later writer removes it."""
    folder, name = os.path.split(os.path.abspath(path))
    _remove_abandoned(folder)
    return os.path.join(folder, f".{name[:48]}.ktui-{os.urandom(6).hex()}.tmp")


def is_temporary(name: str) -> bool:
    return bool(_TEMPORARY.fullmatch(name))


@functools.lru_cache(maxsize=256)
def _remove_abandoned(folder: str) -> None:
    """Once for each folder, or filling a large one would take quadratic time."""
    with contextlib.suppress(OSError):
        for name in filter(is_temporary, os.listdir(folder)):
            path = os.path.join(folder, name)
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                if time.time() - status.st_mtime > _ABANDONED_SECONDS:
                    import shutil  # Slow to import, and seldom needed.

                    (shutil.rmtree if stat.S_ISDIR(status.st_mode) else os.unlink)(path)
