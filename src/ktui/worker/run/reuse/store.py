"""A folder of records by key, bounded in size. Whatever goes wrong with it is only a miss."""

import contextlib
import hashlib
import io
import itertools
import json
import os
import tempfile
from typing import TypeVar

from ktui.worker.core import wire
from ktui.worker.core.folders import cache_folder
from ktui.worker.core.records import flatten, restore

Record = TypeVar("Record")

SIZE_LIMIT = 512 * 2**20
ENTRY_LIMIT = 4096

_PUTS_BETWEEN_TRIMS = 32
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def digest(*parts: object) -> str:
    """Returns a key for records and JSON values."""
    return hashlib.sha256(json.dumps(parts, default=flatten).encode()).hexdigest()[:40]


def store_folder() -> str:
    return cache_folder("kernels-1")


class Store:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._puts = itertools.count()

    def get(self, key: str, kind: type[Record]) -> Record | None:
        path = os.path.join(self.folder, key)
        try:
            with open(path, "rb") as file:
                checksum, data = file.read(_CHECKSUM_BYTES), file.read()
            os.utime(path)
        except OSError:
            return None
        if hashlib.sha256(key.encode() + data).digest() != checksum:
            return None
        record: Record = restore(wire.read(io.BytesIO(data)), kind)
        return record

    def put(self, key: str, record: object) -> None:
        with contextlib.suppress(OSError, wire.WireError):
            data = wire.encode(flatten(record), compress=True)
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            # A run that is cancelled never reaches its end, so room is made along the way.
            if next(self._puts) % _PUTS_BETWEEN_TRIMS == 0:
                self.trim()
            descriptor, temporary = tempfile.mkstemp(dir=self.folder)
            with open(descriptor, "wb") as file:
                file.write(hashlib.sha256(key.encode() + data).digest() + data)
            os.replace(temporary, os.path.join(self.folder, key))

    def trim(self) -> None:
        """Removes the records that have gone unused for longest, until the rest are within the limits."""
        found = []
        with contextlib.suppress(OSError), os.scandir(self.folder) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    found.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        total = 0
        for count, (_, size, path) in enumerate(sorted(found, reverse=True), 1):
            total += size
            if total > SIZE_LIMIT or count > ENTRY_LIMIT:
                with contextlib.suppress(OSError):
                    os.unlink(path)
