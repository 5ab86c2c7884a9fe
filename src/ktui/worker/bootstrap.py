"""The first code that a new interpreter runs: it makes the sent sources importable from memory.

This file is executed as text, so it imports nothing of ktui's at load.
"""

import importlib
import importlib.machinery
import sys
import types
from collections.abc import Sequence

# Drops the working directory from the path, where a user's `json.py` would shadow the library.
# Reads one length-prefixed payload from stdin, unbuffered so that nothing after it is lost.
LOADER = (
    "import sys;sys.path[:]=filter(None,sys.path)\n"
    "import io,json,zlib;s=io.FileIO(0,closefd=False);n=int(s.readline());b=bytearray()\n"
    "while len(b)<n:b+=s.read(n-len(b)) or exit(1)\n"
    "p=json.loads(zlib.decompress(b));g=dict(__name__='ktui_bootstrap');"
    "exec(p['ktui.worker.bootstrap'],g);g['start'](p,b'%d\\n'%n+b)"
)


class MemoryImporter:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources
        self._packages = {name.rpartition(".")[0] for name in sources}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in self._sources:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=name in self._packages)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        exec(compile(self._sources[name], f"ktui:{name}", "exec"), module.__dict__)

    def get_source(self, name: str) -> str:
        return self._sources[name]


def start(sources: dict[str, str], payload: bytes) -> None:
    """Runs `main(payload)` of the module that the first argument names."""
    sys.meta_path.insert(0, MemoryImporter(sources))
    importlib.import_module(sys.argv[1]).main(payload)
