"""Packs the source that travels to a host."""

import functools
import importlib.util
import json
import zlib
from pathlib import Path


@functools.cache
def pack(packages: tuple[str, ...]) -> bytes:
    """Returns the model, the worker and `packages`, for the loader. Their parent packages travel empty."""
    sources: dict[str, str] = {}
    for package in ("ktui.model", "ktui.worker", *packages):
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            continue
        parts = package.split(".")
        for depth in range(1, len(parts)):
            sources.setdefault(".".join(parts[:depth]), "")
        folder = Path(spec.origin).parent
        for file in folder.rglob("[!.]*.py"):
            name = ".".join([package, *file.relative_to(folder).with_suffix("").parts])
            sources[name.removesuffix(".__init__")] = file.read_text(encoding="utf-8")
    packed = zlib.compress(json.dumps(sources).encode(), 1)
    return b"%d\n" % len(packed) + packed
