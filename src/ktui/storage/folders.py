"""Where ktui keeps things."""

import atexit
import contextlib
import functools
import os
import tempfile
from pathlib import Path

import platformdirs

from ktui.model.errors import InputError

_PACKAGE = Path(__file__).parents[1]


def config_folder() -> Path:
    return platformdirs.user_config_path("ktui")


def cache_folder(name: str) -> Path:
    """Returns the folder for what can be made again."""
    return _made_or_temporary(platformdirs.user_cache_path("ktui") / name)


def state_folder() -> Path:
    """Returns the folder for logs and remembered choices."""
    return _made_or_temporary(platformdirs.user_state_path("ktui"))


def data_folder() -> Path:
    """Returns the folder for results that the user would miss, so no temporary folder stands in for it."""
    folder = platformdirs.user_data_path("ktui")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        cause = f"Cannot make {folder}, where ktui keeps its results: {error.strerror}."
        raise InputError(cause, "Set XDG_DATA_HOME to a folder that you can write.") from error
    return folder


def packaged_folder(name: str) -> Path:
    """`themes` or `samples`: inside the package when installed, beside `src` in a checkout."""
    installed = _PACKAGE / name
    return installed if installed.is_dir() else _PACKAGE.parents[1] / name


def _made_or_temporary(folder: Path) -> Path:
    """Containers and clusters often have a home that is missing or read-only."""
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return _stand_in(folder)


@functools.cache
def _stand_in(folder: Path) -> Path:
    """It stays after the exit if it holds anything: a log, or an edit that could not be saved."""
    temporary = Path(tempfile.mkdtemp(prefix=f"ktui-{folder.name}-"))
    atexit.register(_remove_if_empty, temporary)
    return temporary


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
