"""Writing by rename, so that a kill leaves the old file or the new one, and no litter for long."""

import contextlib
import functools
import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO

_TEMPORARY = re.compile(r"\..*\.ktui-[0-9a-f]{12}\.tmp", re.DOTALL)
_ABANDONED_SECONDS = 600
"""By age, because the writer may be on another machine, whose locks do not show."""


@contextlib.contextmanager
def replacing(
    path: str | os.PathLike[str], last_check: Callable[[], None] = lambda: None
) -> Iterator[BinaryIO]:
    """What is written takes the file's place at the end, and keeps its mode and any link to it."""
    path = os.path.realpath(path)
    temporary = temporary_beside(path)
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(temporary, stat.S_IMODE(os.stat(path).st_mode))
            yield file
        last_check()
        os.replace(temporary, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)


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
