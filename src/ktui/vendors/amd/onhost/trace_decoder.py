"""Decodes a raw thread trace with the host's own rocprof-trace-decoder library."""

import ctypes
import hashlib
import struct
from dataclasses import dataclass
from typing import Any

from ktui.model.wire import Event, Question
from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext, JobError

SIZE_LIMIT = 4 * 2**30

_GFXIP, _OCCUPANCY, _WAVE, _INFO, _REALTIME, _REFERENCE_HERTZ = 0, 1, 3, 4, 7, 8
_RECORD_BYTES = {_OCCUPANCY: 32, _REALTIME: 24, _INFO: 4}
_INSTRUCTION_BYTES = 32
# cu, simd, slot, begin, end, the number of instructions and where they are
_WAVE_RECORD = struct.Struct("<BBB13xqq8xQ8xQ")
_OK, _TOO_SMALL, _UNKNOWN_ADDRESS = 0, 2, 3
_CHUNK_BYTES = 16 * 2**20

_Size = ctypes.POINTER(ctypes.c_uint64)


class _Address(ctypes.Structure):
    _fields_ = (("address", ctypes.c_uint64), ("code_object", ctypes.c_uint64))


_DataCallback = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.POINTER(ctypes.c_void_p), _Size, ctypes.c_void_p)
_RecordCallback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_void_p
)
_CodeCallback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, _Size, _Size, _Address, ctypes.c_void_p)


@dataclass(frozen=True)
class Generation(Event):
    major: int


@dataclass(frozen=True)
class ReferenceClock(Event):
    hertz: int


@dataclass(frozen=True)
class Records(Event):
    """A chunk of the decoder's own structures of one kind."""

    name: str
    data: bytes


@dataclass(frozen=True)
class WaveEnded(Event):
    """The records of instructions since the last such event are this wave's."""

    simd: int
    slot: int
    begin: int
    end: int


@dataclass(frozen=True)
class CodeAt(Question[list[tuple[int, int, str]]]):
    """It asks for the address, size and text of each instruction near an address."""

    code_object: int
    address: int


@job
def identify(context: JobContext, library: str, paths: list[str]) -> str:
    """Changes with the library, whose versions decode the same bytes differently."""
    from ktui.worker.jobs.files import stamp

    try:
        with open(library, "rb") as file:
            return repr([hashlib.sha256(file.read()).hexdigest(), *map(stamp, paths)])
    except OSError as error:
        raise JobError(
            "unavailable", f"Cannot read the trace decoder {library}: {error.strerror}."
        ) from error


@job
def decode(context: JobContext, library: str, path: str) -> int:
    """Emits the records and returns the decoder's status."""
    try:
        parse = ctypes.CDLL(library).rocprof_trace_decoder_parse_data
    except (OSError, AttributeError) as error:
        raise JobError(
            "unavailable", f"Cannot use the trace decoder: {error}.", "Install ROCm 7 or newer."
        ) from error
    try:
        with open(path, "rb") as file:
            if file.seek(0, 2) > SIZE_LIMIT:
                raise JobError("input", f"{path} is larger than the limit of {SIZE_LIMIT >> 30} GiB.")
            data = ctypes.create_string_buffer(file.tell())
            file.seek(0)
            file.readinto(data)
    except OSError as error:
        raise JobError("input", f"Cannot read {path}: {error.strerror}.") from error
    session = _Session(context, data)
    parse.argtypes = (_DataCallback, _RecordCallback, _CodeCallback, ctypes.c_void_p)
    return int(
        parse(
            _DataCallback(session.give), _RecordCallback(session.take), _CodeCallback(session.look_up), None
        )
    )


class _Session:
    def __init__(self, context: JobContext, data: Any) -> None:
        self._context = context
        self._data = data
        self._unread = len(data)
        self._code: dict[tuple[int, int], tuple[int, bytes] | None] = {}

    def give(self, buffer: Any, size: Any, _: object) -> int:
        count, self._unread = self._unread, 0
        buffer[0], size[0] = ctypes.addressof(self._data), count
        return count

    def take(self, kind: int, records: int | None, count: int, _: object) -> int:
        if kind == _GFXIP:
            self._context.emit(Generation(records or 0))
        elif records and kind == _REFERENCE_HERTZ:
            self._context.emit(ReferenceClock(ctypes.c_uint64.from_address(records).value))
        elif records and kind in _RECORD_BYTES:
            name = {_OCCUPANCY: "occupancy", _REALTIME: "realtime", _INFO: "info"}[kind]
            self._send(name, records, count * _RECORD_BYTES[kind])
        elif records and kind == _WAVE:
            waves = _WAVE_RECORD.iter_unpack(ctypes.string_at(records, count * _WAVE_RECORD.size))
            for _cu, simd, slot, begin, end, length, instructions in waves:
                self._send("instructions", instructions, length * _INSTRUCTION_BYTES)
                self._context.emit(WaveEnded(simd, slot, begin, end))
        return _OK

    def _send(self, name: str, address: int, size: int) -> None:
        for offset in range(0, size, _CHUNK_BYTES):
            chunk = ctypes.string_at(address + offset, min(_CHUNK_BYTES, size - offset))
            self._context.emit(Records(name, chunk))

    def look_up(self, text: int, size: Any, length: Any, place: _Address, _: object) -> int:
        key = (place.code_object, place.address)
        if key not in self._code:
            self._code[key] = None
            for address, count, instruction in self._context.ask(CodeAt(*key)):
                self._code[place.code_object, address] = (count, instruction.encode())
        found = self._code[key]
        if found is None:
            return _UNKNOWN_ADDRESS
        capacity, length[0] = length[0], len(found[1])
        if capacity < len(found[1]):
            return _TOO_SMALL
        ctypes.memmove(text, found[1], len(found[1]))
        size[0] = found[0]
        return _OK
