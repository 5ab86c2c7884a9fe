"""Clang's offload bundles: plain or compressed, alone or one after another in a library's .hip_fatbin."""

import struct
from collections.abc import Iterator
from functools import partial

from ktui.formats.blob import Blob
from ktui.formats.elf import Elf
from ktui.formats.packed import Method, Packed
from ktui.model.binary import Damage, DamagedError, Field
from ktui.model.task import Task
from ktui.model.text import format_bytes, plural
from ktui.vendors.features.binary import Container, Member, check_count

PLAIN = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED = b"CCOB"

ENTRY_LIMIT = 1024
BUNDLE_LIMIT = 2 * 2**30
"""Decompressed bytes of one bundle."""

_ID_LIMIT = 1024
_TABLE_BYTES = 64 * 1024
# After the magic, the version and the method: the total size (not in version 1), the raw size and a hash.
_COMPRESSED_HEADERS = {1: struct.Struct("<8xI8x"), 2: struct.Struct("<8xII8x"), 3: struct.Struct("<8xQQ8x")}
_METHODS: dict[int, Method] = {0: "zlib", 1: "zstd"}


def unpack_bundles(blob: Blob, elf: Elf | None, task: Task) -> Container | None:
    if elf is None:
        head = blob.read(0, len(PLAIN))
        if not (head.startswith(COMPRESSED) or (len(head) >= 8 and PLAIN.startswith(head))):
            return None
        return _Bundles(blob, task).read()
    if section := elf.section(".hip_fatbin"):
        return _Bundles(blob.part(section.offset, section.file_size), task).read()
    if elf.inferred and elf.damage and (start := blob.find(PLAIN, 0, task)) is not None:
        # A library that is cut short has lost the section headers at its end.
        return _Bundles(blob.part(start, blob.size), task).read(stop_at_other_data=True)
    return None


class _Bundles:
    def __init__(self, area: Blob, task: Task) -> None:
        self._area = area
        self._task = task
        self._members: list[Member] = []
        self._fields: list[Field] = []
        self._damage: list[Damage] = []
        self._count = 0

    def read(self, stop_at_other_data: bool = False) -> Container:
        position: int | None = 0
        while position is not None:
            self._task.check()
            bundle = self._area.part(position, self._area.size)
            head = bundle.read(0, len(PLAIN))
            try:
                check_count(self._count, bundle.start)
                if head.startswith(COMPRESSED):
                    position += self._compressed(bundle)
                elif PLAIN.startswith(head):
                    position += self._plain(bundle)
                elif stop_at_other_data:
                    break
                else:
                    raise DamagedError(bundle.start, "no offload bundle starts here")
            except DamagedError as error:
                self._damage.append(error.damage)
                break
            position = self._area.skip_zeros(position, self._task)
        return Container(self._members, self._fields, self._damage)

    def _plain(self, bundle: Blob) -> int:
        fields, end = [], len(PLAIN) + 8
        for identifier, offset, size, table_end in _entries(bundle, bundle.start):
            end = max(end, table_end, offset + size)
            start = bundle.start + offset
            fields.append(Field(identifier, format_bytes(size), start, bundle.available(offset, size)))
            if size and offset + size > bundle.size:
                message = (
                    f"the data ends, but the bundle puts {identifier} at {start:#x} to {start + size:#x}"
                )
                self._damage.append(Damage(bundle.start + bundle.size, message))
            if (part := bundle.part(offset, size)).size:
                self._members.append(Member.plain(_label(identifier), part))
        self._describe("Offload bundle", bundle, end, fields)
        return end

    def _compressed(self, bundle: Blob) -> int:
        head = bundle.read(0, 32)
        version, method = struct.unpack_from("<4xHH", head.ljust(8, b"\0"))
        layout = _COMPRESSED_HEADERS.get(version)
        if len(head) < (layout.size if layout else 8):
            raise DamagedError(bundle.start + len(head), "the data ends inside a compressed bundle's header")
        if layout is None:
            raise DamagedError(bundle.start + 4, f"compressed bundles of version {version} are unknown")
        if method not in _METHODS:
            raise DamagedError(bundle.start + 6, f"compression method {method} is unknown")
        *stated, raw_size = layout.unpack_from(head)
        total = stated[0] if stated else bundle.find(head[:8], layout.size, self._task) or bundle.size
        if raw_size > BUNDLE_LIMIT:
            raise DamagedError(
                bundle.start,
                f"the bundle would decompress to {format_bytes(raw_size)}, "
                f"past the limit of {format_bytes(BUNDLE_LIMIT)}",
            )
        if total <= layout.size:
            raise DamagedError(bundle.start + 8, f"a compressed bundle cannot be {total} bytes long")
        if total > bundle.size:
            message = f"the data ends, but the compressed bundle runs to {bundle.start + total:#x}"
            self._damage.append(Damage(bundle.start + bundle.size, message))
        packed = Packed(bundle.part(layout.size, total - layout.size), _METHODS[method])
        table = packed.read(0, min(raw_size, _TABLE_BYTES), self._task)
        if not table.startswith(PLAIN):
            raise DamagedError(packed.blob.start, "this does not decompress to an offload bundle")
        fields = [
            Field(
                "compression", f"{_METHODS[method]}, {format_bytes(raw_size)} raw", bundle.start, layout.size
            )
        ]
        for identifier, offset, size, _ in _entries(Blob.of(table), packed.blob.start, compressed=True):
            if offset + size > raw_size:
                message = f"{identifier} lies past the bundle's stated size, its limit of {raw_size:,} bytes"
                raise DamagedError(bundle.start, message)
            fields.append(Field(identifier, format_bytes(size), packed.blob.start, packed.blob.size))
            if size:
                load = partial(packed.member, offset, size)
                self._members.append(Member(_label(identifier), bundle.start, size, load, compressed=True))
        self._describe("Compressed offload bundle", bundle, total, fields)
        return int(total)

    def _describe(self, title: str, bundle: Blob, size: int, fields: list[Field]) -> None:
        size = bundle.available(0, size)
        self._count += 1 + len(fields)
        self._fields.append(Field(title, format_bytes(size), bundle.start, size, children=tuple(fields)))


def _label(identifier: str) -> str:
    """`gfx90a:xnack-` of `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`."""
    start = identifier.find("gfx")
    return identifier[max(start, 0) :]


def _entries(bundle: Blob, start: int, compressed: bool = False) -> Iterator[tuple[str, int, int, int]]:
    """The id, offset and size of each entry, and where its record ends."""
    position = len(PLAIN)

    def fault(position: int, message: str) -> DamagedError:
        return DamagedError(start if compressed else start + position, message)

    def take(size: int) -> bytes:
        nonlocal position
        data, position = bundle.read(position, size), position + size
        if len(data) < size:
            raise fault(bundle.size, "the data ends inside the bundle's table of entries")
        return data

    count = int.from_bytes(take(8), "little")
    if count > ENTRY_LIMIT:
        raise fault(len(PLAIN), f"{plural(count, 'entry', 'entries')} pass the limit of {ENTRY_LIMIT:,}")
    for _ in range(count):
        offset, size, id_size = struct.unpack("<3Q", take(24))
        if id_size > _ID_LIMIT:
            raise fault(position - 8, f"an id of {id_size:,} bytes passes the limit of {_ID_LIMIT:,}")
        yield take(id_size).decode(errors="replace"), offset, size, position
