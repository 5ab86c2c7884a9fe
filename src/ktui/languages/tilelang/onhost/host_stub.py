"""Compiles the C stub that launches a kernel once, however often the kernel's body changes.

TVM would compile the stub and an array of the device binary's bytes at every first launch, which takes
longer than the kernel's own build. Here the stub is built alone, and the binary is attached in memory.
"""

import hashlib
import os
import shutil
import tempfile
from typing import Any

import tilelang
from tilelang import tvm
from tvm.contrib.cc import create_shared
from tvm.libinfo import find_include_path

_NEEDS_COMPILING = ("c", "static_library")


def share_stub(adapter: Any, folder: str) -> None:
    """Leaves alone an adapter that launches in some other way."""
    module: Any = getattr(adapter, "rt_mod", None)
    if (
        getattr(module, "kind", None) == "c"
        and getattr(adapter, "executable", adapter) is None
        and module.imports
        and not any(device.kind in _NEEDS_COMPILING for device in module.imports)
    ):
        adapter.executable = _Executable(module, folder)


class _Executable(tvm.runtime.Executable):  # type: ignore[misc]
    def __init__(self, module: Any, folder: str) -> None:
        super().__init__(module)
        self._folder = folder
        self._loaded: Any = None

    def jit(self, **options: Any) -> Any:
        if options:
            return super().jit(**options)
        if self._loaded is None:
            self._loaded = _load_stub(str(self.mod.inspect_source()), self._folder)
            for device in self.mod.imports:
                self._loaded.import_module(device)
        return self._loaded


def _load_stub(source: str, folder: str) -> Any:
    name = hashlib.sha256(f"{tilelang.__file__}\n{source}".encode()).hexdigest()[:32]
    kept = os.path.join(folder, name)
    os.makedirs(folder, exist_ok=True)
    # A stub remembers its kernel in a static variable, so each kernel needs a copy of its own.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as private:
        library = os.path.join(private, "stub.so")
        try:
            shutil.copy(kept, library)
        except FileNotFoundError:
            with open(c_file := os.path.join(private, "stub.c"), "w", encoding="utf-8") as file:
                file.write(source)
            create_shared(library, [c_file], [f"-I{path}" for path in find_include_path()])
            os.replace(shutil.copy(library, f"{library}.kept"), kept)
        return tvm.runtime.load_module(library)
