"""Where ktui keeps a user's files on a host, by the XDG convention."""

import os


def cache_folder(name: str) -> str:
    return _folder("XDG_CACHE_HOME", "~/.cache", name)


def data_folder(name: str) -> str:
    return _folder("XDG_DATA_HOME", "~/.local/share", name)


def _folder(variable: str, default: str, name: str) -> str:
    return os.path.join(os.environ.get(variable) or os.path.expanduser(default), "ktui", name)
