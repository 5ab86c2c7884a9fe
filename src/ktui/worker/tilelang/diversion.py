"""Sends what a stubbed run writes to a scratch folder, so made-up values never replace real ones."""

import builtins
import io
import os
import pathlib
import shutil
import sys
from collections.abc import Callable
from typing import Any

import torch

from ktui.worker.tilelang.patching import wrap

_NOT_FILES = ("/dev/", "/proc/", "/sys/")
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR
# These make files of their own and find them again by name.
_LEFT_ALONE = (
    "tempfile",
    "filelock",
    "triton",
    "torch._inductor",
    "torch._dynamo",
    "torch.utils.cpp_extension",
)


class Diversion:
    def __init__(
        self, scratch: str, active: Callable[[], bool], diverted: Callable[[str, str], None]
    ) -> None:
        self._scratch = scratch
        self._active = active
        self._diverted = diverted
        self._paths: dict[str, str] = {}
        self._busy = False

    def install(self) -> None:
        plain_open = builtins.open
        wrap(builtins, "open", self._open)
        io.open = builtins.open
        wrap(pathlib.Path, "open", lambda _, path, *a, **k: self._open(plain_open, path, *a, **k))
        wrap(os, "open", self._os_open)
        wrap(os, "stat", lambda original, path, *a, **k: original(self._for_reading(path), *a, **k))
        for name in ("rename", "replace"):
            wrap(os, name, self._rename)
        for name in ("remove", "unlink"):
            wrap(os, name, self._remove)
        wrap(
            shutil,
            "rmtree",
            lambda original, path, *a, **k: None if self._applies(path) else original(path, *a, **k),
        )
        wrap(torch, "save", lambda original, obj, f, *a, **k: original(obj, self._for_writing(f), *a, **k))

    def _open(
        self, original: Callable[..., Any], file: Any, mode: str = "r", *args: Any, **kwargs: Any
    ) -> Any:
        writing = set(mode) & set("wax+") and "opener" not in kwargs
        path = self._for_writing(file, keep="w" not in mode) if writing else self._for_reading(file)
        return original(path, mode, *args, **kwargs)

    def _os_open(self, original: Callable[..., int], path: Any, flags: int, *args: Any, **kwargs: Any) -> int:
        if kwargs.get("dir_fd") is None:
            writing = flags & _WRITING_FLAGS
            path = (
                self._for_writing(path, keep=not flags & os.O_TRUNC) if writing else self._for_reading(path)
            )
        return original(path, flags, *args, **kwargs)

    def _rename(self, original: Callable[..., None], src: Any, dst: Any, **kwargs: Any) -> None:
        if not self._applies(dst) or os.path.isdir(src):
            original(src, dst, **kwargs)
        else:
            original(self._for_writing(src, keep=True), self._for_writing(dst))

    def _remove(self, original: Callable[..., None], path: Any, **kwargs: Any) -> None:
        if kwargs.get("dir_fd") is not None or not self._applies(path):
            original(path, **kwargs)
        elif (copy := self._for_reading(path)) is not path:
            original(copy)

    def _applies(self, path: Any) -> bool:
        if self._busy or not self._active() or not isinstance(path, str | bytes | os.PathLike):
            return False
        if os.path.abspath(os.fsdecode(path)).startswith((*_NOT_FILES, self._scratch)):
            return False
        frame: Any = sys._getframe()
        while frame and frame.f_globals.get("__name__") != "__main__":
            if str(frame.f_globals.get("__name__")).startswith(_LEFT_ALONE):
                return False
            frame = frame.f_back
        return True

    def _for_reading(self, path: Any) -> Any:
        if self._paths and not self._busy and isinstance(path, str | bytes | os.PathLike):
            return self._paths.get(os.path.abspath(os.fsdecode(path)), path)
        return path

    def _for_writing(self, path: Any, keep: bool = False) -> Any:
        """`keep` starts the copy with what the real file holds."""
        if not self._applies(path):
            return path
        real = os.path.abspath(os.fsdecode(path))
        if real not in self._paths:
            copy = os.path.join(self._scratch, real.lstrip(os.sep))
            self._busy = True
            try:
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                if os.path.exists(copy):
                    os.remove(copy)
                if keep and os.path.isfile(real):
                    shutil.copyfile(real, copy)
            finally:
                self._busy = False
            self._paths[real] = copy
            self._diverted(real, copy)
        return self._paths[real]
