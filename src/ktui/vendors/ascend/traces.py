"""Ascend's traces: Chrome-format files from the simulator and the profiler, and `visualize_data.bin`."""

import posixpath
import struct
from typing import TYPE_CHECKING

from ktui.model.errors import InputError
from ktui.model.probe import Probe
from ktui.storage.files import read_bytes
from ktui.vendors.features.traces import TracePart, TraceRequest, Traces

if TYPE_CHECKING:
    from ktui.analysis.timeline.chrome_file import ChromeFile
    from ktui.analysis.timeline.dialects import Dialect
    from ktui.model.timeline import Timeline

_BUNDLE = "visualize_data.bin"
# length, type, padding, version, mark
_BLOCK = struct.Struct("<QBBBB")
_MARK = 0x5A
_SOURCE, _TRACE = 1, 2
_SOURCE_PATH_BYTES = 4096


class AscendTraces(Traces):
    def claims(self, file: Probe) -> bool:
        return file.name.lower() == _BUNDLE

    def find(self, folder: Probe) -> list[TracePart]:
        return [
            TracePart(entry, folder.path, (entry,), empty=True)
            for entry in folder.entries
            if _BUNDLE in entry.lower() and posixpath.basename(entry).lower() == _BUNDLE
        ]

    def read(self, request: TraceRequest) -> "Timeline":
        from ktui.analysis.timeline import chrome_file, chrome_reader, dialects

        part = request.part
        data = read_bytes(request.fetch(part.folder, part.files) / part.files[0], chrome_file.SIZE_LIMIT)
        file = chrome_file.parse(part.label, _trace_block(part.label, data))
        return chrome_reader.read_chrome(
            part.label, file, self.dialect(file) or dialects.Dialect(), request.task
        )

    def dialect(self, file: "ChromeFile") -> "Dialect | None":
        from ktui.vendors.ascend.trace_dialects import recognise

        return recognise(file)


def _trace_block(name: str, data: bytes) -> bytes:
    def starts_block(offset: int) -> bool:
        return offset + _BLOCK.size <= len(data) and data[offset + _BLOCK.size - 1] == _MARK

    offset = 0
    while starts_block(offset):
        length, kind, *_ = _BLOCK.unpack_from(data, offset)
        offset += _BLOCK.size
        if kind == _TRACE:
            return data[offset : offset + length].rstrip(b"\0")
        # A source block has its file's path in front, which its length may leave out.
        has_path = kind == _SOURCE and starts_block(offset + length + _SOURCE_PATH_BYTES)
        offset += length + _SOURCE_PATH_BYTES * has_path
    raise InputError(f"{name} holds no timeline.", "`msprof op simulator` records one.")


FEATURE = AscendTraces
