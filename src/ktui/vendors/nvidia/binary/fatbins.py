"""nvcc's fatbins: alone, or one after another in a program or a library. The layout is not documented."""

import re
import struct
from functools import partial

from ktui.formats.blob import Blob
from ktui.formats.elf import Elf
from ktui.formats.packed import Method, Packed
from ktui.model.binary import Damage, DamagedError, Field
from ktui.model.task import Task
from ktui.model.text import format_bytes
from ktui.vendors.features.binary import Container, Member, check_count

MAGIC = struct.pack("<I", 0xBA55ED50)

_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
# After the magic and the version: its own size, and that of the entries.
_HEADER = struct.Struct("<6xHQ")
# The kind, its own size, the payload's size with padding and compressed, the SM, flags, and the raw size.
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PTX, _LTO = 1, 8
_CUBINS = (2, 16)
_METHODS: dict[int, Method] = {0x2000: "lz4", 0x8000: "zstd"}
_PTX_HEAD = re.compile(rb"\.version\s+\d+\.\d+\s(?s:.*?)\.target\s+(?:sm|compute)_(\w+)")
_PTX_HEAD_BYTES = 16 * 1024
_SUFFIXES = {0x100000: "a", 0x200000: "f"}


def unpack_fatbins(blob: Blob, elf: Elf | None, task: Task) -> Container | None:
    if elf is None:
        return _Fatbins(task).read(blob) if blob.read(0, len(MAGIC)) == MAGIC else None
    section = next(filter(None, map(elf.section, _SECTIONS)), None)
    return _Fatbins(task).read(blob.part(section.offset, section.file_size)) if section else None


def unpack_ptx(blob: Blob) -> Container | None:
    """A file of PTX is taken for a container of that one text."""
    head = blob.read(0, _PTX_HEAD_BYTES)
    if b"\0" in head or not (found := _PTX_HEAD.search(head)):
        return None
    title = f"PTX for compute_{found[1].decode()}"
    return Container((), note=f"It is {title}, and holds no machine code.", texts=[Member.plain(title, blob)])


def _number(target: str) -> int:
    return int(target.removeprefix("sm_").rstrip("af"))


class _Fatbins:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._members: list[Member] = []
        self._texts: list[Member] = []
        self._fields: list[Field] = []
        self._entries: list[Field] = []

    def read(self, area: Blob) -> Container:
        damage: list[Damage] = []
        position = area.skip_zeros(0, self._task)
        try:
            while position is not None:
                position = area.skip_zeros(
                    position + self._fatbin(area.part(position, area.size)), self._task
                )
        except DamagedError as error:
            damage.append(error.damage)
        # The oldest targets come first, and a new nvdisasm no longer reads them.
        newest = max((member.label for member in self._members), key=_number, default=None)
        held = ", ".join(dict.fromkeys(entry.name for entry in self._entries))
        note = f"It holds only {held}, and no machine code." if held and not self._members else ""
        return Container(self._members, self._fields, damage, newest, note, self._texts)

    def _fatbin(self, rest: Blob) -> int:
        check_count(len(self._fields) + len(self._entries), rest.start)
        if not MAGIC.startswith(rest.read(0, len(MAGIC))):
            raise DamagedError(rest.start, "no fatbin starts here")
        if rest.size < _HEADER.size:
            raise DamagedError(rest.start + rest.size, "the data ends inside a fatbin's header")
        position, size = _HEADER.unpack(rest.read(0, _HEADER.size))
        if position < _HEADER.size:
            raise DamagedError(rest.start + 6, f"a fatbin's header cannot be {position} bytes long")
        end, first = position + size, len(self._entries)
        try:
            while position < end:
                position += self._entry(rest.part(position, end - position), rest.start + min(end, rest.size))
        finally:
            size, entries = rest.available(0, end), tuple(self._entries[first:])
            self._fields.append(Field("Fatbin", format_bytes(size), rest.start, size, children=entries))
        return int(end)

    def _entry(self, rest: Blob, data_end: int) -> int:
        self._task.check()
        check_count(len(self._fields) + len(self._entries), rest.start)
        if rest.size < _ENTRY.size:
            raise DamagedError(data_end, "the data ends inside a fatbin's entry")
        kind, start, size, packed_size, sm, flags, raw_size = _ENTRY.unpack(rest.read(0, _ENTRY.size))
        if start < _ENTRY.size:
            raise DamagedError(rest.start + 4, f"the header of a fatbin's entry cannot be {start} bytes long")
        suffix = next((letter for bit, letter in _SUFFIXES.items() if flags & bit), "")
        method = next((name for bit, name in _METHODS.items() if flags & bit), None)
        target, payload = f"sm_{sm}{suffix}", rest.part(start, size)
        title = {_PTX: f"PTX for compute_{sm}{suffix}", _LTO: f"LTO IR for {target}"}.get(
            kind, f"kind {kind}"
        )
        facts = f"{format_bytes(raw_size)}, {method}" if method else format_bytes(size)
        self._entries.append(
            Field(f"cubin for {target}" if kind in _CUBINS else title, facts, payload.start, payload.size)
        )
        if kind in (*_CUBINS, _PTX) and payload.size:
            found, label = (self._texts, title) if kind == _PTX else (self._members, target)
            if method:
                load = partial(Packed(payload.part(0, packed_size), method).member, 0, raw_size)
                found.append(Member(label, payload.start, raw_size, load, compressed=True))
            else:
                found.append(Member.plain(label, payload))
        if start + size > rest.size:
            raise DamagedError(data_end, f"the data ends, but an entry runs to {payload.start + size:#x}")
        return int(start + size)
