"""Works out sections from the segments, for a file that has lost its section headers."""

import struct
from collections.abc import Sequence

from ktui.formats.blob import Blob
from ktui.formats.elf import records as elf
from ktui.formats.elf.records import Section, Segment

_DT_HASH, _DT_STRTAB, _DT_SYMTAB = 4, 5, 6
_DT_RELA, _DT_RELASZ, _DT_STRSZ = 7, 8, 10
_DT_GNU_HASH = 0x6FFFFEF5
_SEGMENTS = 64
_DYNAMIC_BYTES = 2**16


def infer_sections(
    blob: Blob, segments: Sequence[Segment], layout: struct.Struct, headers_end: int
) -> list[Section]:
    """`layout` is that of an entry of the dynamic table."""
    segments = segments[:_SEGMENTS]
    found = _Sections([segment for segment in segments if segment.type == elf.PT_LOAD])
    for note in (segment for segment in segments if segment.type == elf.PT_NOTE):
        found.add(".note", elf.SHT_NOTE, 0, note.address, note.size, align=note.align)
    dynamic = next((segment for segment in segments if segment.type == elf.PT_DYNAMIC), None)
    if dynamic:
        data = blob.read(dynamic.offset, min(dynamic.size, _DYNAMIC_BYTES))
        found.add_loader_tables(dict(layout.iter_unpack(data[: len(data) - len(data) % layout.size])))
    found.add_contents(max(headers_end, *(s.offset + s.size for s in found.sections)), dynamic)
    return found.sections


class _Sections:
    def __init__(self, loads: list[Segment]) -> None:
        self.sections = [Section(0, "", 0, 0, 0, 0, 0)]
        self._loads = loads

    def add(
        self, name: str, kind: int, flags: int, address: int, size: int, link: int = 0, align: int = 8
    ) -> None:
        load = next((s for s in self._loads if s.address <= address < s.address + s.memory_size), None)
        if load and size > 0:
            offset, flags = load.offset + address - load.address, flags | elf.SHF_ALLOC
            # The lowest set bit of the address is the most that the section can have asked for.
            align = min(align, address & -address)
            self.sections.append(
                Section(len(self.sections), name, kind, flags, address, offset, size, link, 0, align)
            )

    def add_loader_tables(self, tags: dict[int, int]) -> None:
        """Each links to the one before it."""
        if not tags.keys() >= {_DT_SYMTAB, _DT_STRTAB, _DT_STRSZ}:
            return
        start = tags[_DT_SYMTAB]
        after = [tags[tag] for tag in (_DT_HASH, _DT_GNU_HASH, _DT_STRTAB) if tags.get(tag, 0) > start]
        self.add(".dynstr", elf.SHT_STRTAB, 0, tags[_DT_STRTAB], tags[_DT_STRSZ])
        self.add(
            ".dynsym", elf.SHT_DYNSYM, 0, start, min(after, default=start) - start, len(self.sections) - 1
        )
        relocations = tags.get(_DT_RELA, 0), tags.get(_DT_RELASZ, 0)
        self.add(".rela.dyn", elf.SHT_RELA, 0, *relocations, len(self.sections) - 1)

    def add_contents(self, tables_end: int, dynamic: Segment | None) -> None:
        for load in self._loads:
            skip = max(0, -(-tables_end // 64) * 64 - load.offset)
            start, size = load.address + skip, load.size - skip
            if load.flags & elf.PF_X:
                self.add(".text", elf.SHT_PROGBITS, elf.SHF_EXECINSTR, start, size, align=256)
            elif not load.flags & elf.PF_W:
                self.add(".rodata", elf.SHT_PROGBITS, 0, start, size, align=64)
            elif dynamic and start <= dynamic.address < start + size:
                end = dynamic.address + dynamic.size
                self.add(".data.rel.ro", elf.SHT_PROGBITS, elf.SHF_WRITE, start, dynamic.address - start)
                self.add(".got", elf.SHT_PROGBITS, elf.SHF_WRITE, end, start + size - end)
            else:
                self.add(".data", elf.SHT_PROGBITS, elf.SHF_WRITE, start, size)
                self.add(".bss", elf.SHT_NOBITS, elf.SHF_WRITE, start + size, load.memory_size - load.size)
