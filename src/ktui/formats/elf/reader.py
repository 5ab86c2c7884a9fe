"""Reads as much of an ELF file as makes sense, and notes where it does not.

pyelftools stops at the first fault and keeps no offsets, and a viewer needs both the rest and the offsets.
"""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

from ktui.formats.blob import Blob
from ktui.formats.elf import records as elf
from ktui.formats.elf.inferring import infer_sections
from ktui.formats.elf.records import Note, Relocation, Section, Segment, Symbol, Unapplied
from ktui.model.binary import Damage
from ktui.model.text import format_bytes

TABLE_LIMIT = 256 * 2**20
"""Bytes of one table of sections, symbols, strings or notes."""
SECTION_LIMIT = 500_000
SYMBOL_LIMIT = 4_000_000
NOTE_LIMIT = 65_536
NAME_LIMIT = 65_536
SHARING_LIMIT = 4
"""How many times over sections may cover the file, and names their table. Real files share a little."""
_BYTES_PER_NAME = 256
_DAMAGE_LIMIT = 100
_LOADER_TABLES = 4
_NOT_ZERO = re.compile(rb"[^\0]")

_HEADER = {
    "class": (4, "B"), "data": (5, "B"), "ident_version": (6, "B"), "os_abi": (7, "B"),
    "abi_version": (8, "B"), "type": (16, "H"), "machine": (18, "H"), "version": (20, "I"),
    "entry": (None, "W"), "phoff": (None, "W"), "shoff": (None, "W"), "flags": (None, "I"),
    "ehsize": (None, "H"), "phentsize": (None, "H"), "phnum": (None, "H"), "shentsize": (None, "H"),
    "shnum": (None, "H"), "shstrndx": (None, "H"),
}  # fmt: skip


class Elf:
    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        self.damage: list[Damage] = []
        """Grows as the symbols and notes are first read."""
        ident = blob.read(0, 6).ljust(6, b"\0")
        self.wide = ident[4] != 1
        self.order = ">" if ident[5] == 2 else "<"
        self.header: dict[str, int] = dict.fromkeys(_HEADER, 0)
        self.places: dict[str, tuple[int, int]] = {}
        """The offset and size of each header field that the file holds."""
        self._read_header()
        self.segments = self._read_segments()
        self.sections = self._read_sections()
        self.inferred = not self.sections
        """Whether the sections are worked out from the segments, for want of section headers."""
        if self.inferred:
            headers_end = self.header["phoff"] + len(self.segments) * self.header["phentsize"]
            inferred = infer_sections(self.blob, self.segments, self.layout("WW"), headers_end)
            self.sections = self._within_sharing(inferred)

    @property
    def linked(self) -> bool:
        """If not, every section starts at address 0."""
        return self.header["type"] != elf.ET_REL

    def layout(self, fields: str) -> struct.Struct:
        """`W` stands for the class's word."""
        return struct.Struct(self.order + fields.replace("W", "Q" if self.wide else "I"))

    def report(self, offset: int, message: str) -> None:
        if len(self.damage) < _DAMAGE_LIMIT and (damage := Damage(offset, message)) not in self.damage:
            self.damage.append(damage)

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def section_at(self, address: int) -> Section | None:
        index = bisect_right(self._by_address, address, key=lambda section: section.address) - 1
        return self._by_address[index] if index >= 0 and self._by_address[index].holds(address) else None

    def section_holding(self, offset: int) -> Section | None:
        index = bisect_right(self._by_offset, offset, key=lambda section: section.offset) - 1
        found = self._by_offset[index] if index >= 0 else None
        return found if found and offset < found.offset + found.file_size else None

    def section_of(self, symbol: Symbol) -> Section | None:
        return self.sections[symbol.section] if 0 < symbol.section < len(self.sections) else None

    def offset_of(self, symbol: Symbol) -> int | None:
        section = self.section_of(symbol)
        if section is None or not section.file_size or not section.holds(symbol.value):
            return None
        return section.offset + symbol.value - section.address

    def content(self, section: Section) -> bytes:
        return self._table(section.offset, section.file_size, f"section {section.name or section.number}")

    @cached_property
    def symbols(self) -> list[Symbol]:
        """Returns those of every table."""
        tables = [section for section in self.sections if section.type in (elf.SHT_SYMTAB, elf.SHT_DYNSYM)]
        # One of each is all that ELF allows.
        return [symbol for table in {t.type: t for t in tables}.values() for symbol in self._symbols(table)]

    @cached_property
    def defined(self) -> list[Symbol]:
        """Named symbols that lie in a section, each once, by address."""
        unique = {(s.section, s.value, s.name): s for s in self.symbols if s.name and self.section_of(s)}
        return [unique[key] for key in sorted(unique) if unique[key].type <= elf.STT_FUNC]

    @cached_property
    def notes(self) -> list[Note]:
        sections = (section for section in self.sections if section.type == elf.SHT_NOTE)
        notes = list(islice(chain.from_iterable(map(self._notes, sections)), NOTE_LIMIT + 1))
        if len(notes) > NOTE_LIMIT:
            self.report(notes.pop().offset, f"there are more notes than the limit of {NOTE_LIMIT:,}")
        return notes

    @cached_property
    def relocations(self) -> list[Relocation]:
        """Those that the loader applies."""
        names = {(symbol.table, symbol.number): symbol.name for symbol in self.symbols}
        # Objects have one table for data and one for calls. More could only be the same bytes again.
        tables = [s for s in self.sections if s.type == elf.SHT_RELA and s.flags & elf.SHF_ALLOC]
        return [
            Relocation(address, kind, names.get((table.link, number), ""), addend)
            for table in tables[:_LOADER_TABLES]
            for address, kind, number, addend in self._relocations(table)
        ]

    def unapplied(self, section: Section) -> list[Unapplied]:
        """What the linker has yet to fill in there."""
        table = None if self.linked else self._relocation_tables.get(section.number)
        symbols = self.symbols
        return [
            Unapplied(address, kind, symbols[number], addend)
            for address, kind, number, addend in (self._relocations(table) if table else ())
            if number < len(symbols)
        ]

    def destination(self, relocation: Unapplied) -> str:
        """A place that has no symbol of its own goes by its section and the addend."""
        home = self.section_of(relocation.symbol)
        if relocation.symbol.type == elf.STT_SECTION and home:
            return f"{home.name}{relocation.addend:+#x}"
        return relocation.symbol.name

    @cached_property
    def _by_address(self) -> list[Section]:
        # Zeroed thread-local data takes no room, and shares its addresses with the next section.
        loaded = (s for s in self.sections if s.flags & elf.SHF_ALLOC and s.size)
        return sorted(
            (s for s in loaded if s.file_size or not s.flags & elf.SHF_TLS), key=lambda s: (s.address, s.size)
        )

    @cached_property
    def _by_offset(self) -> list[Section]:
        return sorted((section for section in self.sections if section.file_size), key=lambda s: s.offset)

    @cached_property
    def _relocation_tables(self) -> dict[int, Section]:
        return {section.info: section for section in self.sections if section.type == elf.SHT_RELA}

    def _relocations(self, table: Section) -> Iterator[tuple[int, int, int, int]]:
        """The address, the type, the symbol's number and the addend."""
        shift, layout = (32, self.layout("QQq")) if self.wide else (8, self.layout("IIi"))
        for address, info, addend in _entries(layout, self.content(table)):
            yield address, info & (1 << shift) - 1, info >> shift, addend

    def _read_header(self) -> None:
        data, position = self.blob.read(0, 64), 0
        for name, (offset, code) in _HEADER.items():
            layout, position = self.layout(code), offset or position
            if position + layout.size > len(data):
                self.report(len(data), "the file ends inside the ELF header")
                return
            (self.header[name],) = layout.unpack_from(data, position)
            self.places[name] = (position, layout.size)
            position += layout.size
        for name, title in (("class", "class"), ("data", "byte order")):
            if self.header[name] not in (1, 2):
                self.report(self.places[name][0], f"the ELF {title} is {self.header[name]}, not 1 or 2")

    def _table(self, offset: int, size: int, title: str) -> bytes:
        if self.blob.available(offset, size) > TABLE_LIMIT:
            self.report(offset, f"{title} is larger than the limit of {format_bytes(TABLE_LIMIT)}")
            return b""
        return self.blob.read(offset, size)

    def _headers(self, prefix: str, layout: struct.Struct, count: int, title: str) -> list[tuple[int, ...]]:
        offset, size = self.header[f"{prefix}off"], self.header[f"{prefix}entsize"]
        if not offset or not count or f"{prefix}entsize" not in self.places:
            return []
        if size != layout.size:
            self.report(
                self.places[f"{prefix}entsize"][0], f"each of {title} is {size} bytes, not {layout.size}"
            )
            return []
        if offset + count * size > self.blob.size:
            self.report(
                self.blob.size,
                f"the file ends, but the field at {self.places[f'{prefix}off'][0]:#x} puts {title} "
                f"at {offset:#x} to {offset + count * size:#x}",
            )
        return list(_entries(layout, self._table(offset, count * size, title)))

    def _read_segments(self) -> list[Segment]:
        layout = self.layout("IIQQQQQQ" if self.wide else "IIIIIIII")
        order = (0, 1, 2, 3, 5, 6, 7) if self.wide else (0, 6, 1, 2, 4, 5, 7)
        entries = self._headers("ph", layout, self.header["phnum"], "the program headers")
        segments = [Segment(*(entry[index] for index in order)) for entry in entries]
        for number, segment in enumerate(segments):
            self._check_extent(f"segment {number}", segment.offset, segment.size, "ph", number)
        return segments

    def _read_sections(self) -> list[Section]:
        layout = self.layout("IIWWWWIIWW")
        count, names_at = self.header["shnum"], self.header["shstrndx"]
        if (not count or names_at == 0xFFFF) and (
            first := self._headers("sh", layout, 1, "the section headers")
        ):
            # Counts too large for the header stand in the first section.
            count, names_at = count or first[0][5], first[0][6] if names_at == 0xFFFF else names_at
        if count > SECTION_LIMIT:
            self.report(self.header["shoff"], f"{count:,} sections pass the limit of {SECTION_LIMIT:,}")
            return []
        entries = self._headers("sh", layout, count, "the section headers")
        if len(entries) < count and self.segments:
            return []
        names = b""
        if names_at < len(entries):
            offset, size = entries[names_at][4:6] if names_at else (0, 0)
            names = self._table(offset, size, "the table of section names")
        elif entries and len(entries) == count:
            self.report(
                self.places["shstrndx"][0], f"the names are said to be in section {names_at} of {count}"
            )
        titles = self._names(names, [entry[0] for entry in entries], self.header["shoff"])
        sections = [Section(number, titles[number], *entry[1:]) for number, entry in enumerate(entries)]
        for section, entry in zip(sections, entries, strict=True):
            title = f"section {section.name or section.number}"
            self._check_extent(title, section.offset, section.file_size, "sh", section.number)
            if names and entry[0] >= len(names):
                self.report(
                    self._entry_offset("sh", section.number), f"the name of {title} is outside its table"
                )
        return self._within_sharing(sections)

    def _within_sharing(self, sections: list[Section]) -> list[Section]:
        budget = SHARING_LIMIT * self.blob.size
        for section in sections:
            budget -= self.blob.available(section.offset, section.file_size)
            if budget < 0:
                message = f"the sections overlap past the limit of {SHARING_LIMIT} times the file"
                self.report(self._entry_offset("sh", section.number), message)
                return sections[: section.number]
        return sections

    def _names(self, table: bytes, starts: list[int], offset: int) -> list[str]:
        """Empty from where they pass the limit. `offset` is that of the table that uses them."""
        names, budget = [], SHARING_LIMIT * len(table) + _BYTES_PER_NAME * len(starts)
        for start in starts:
            names.append(_name(table, start))
            budget -= len(names[-1])
            if budget < 0:
                self.report(
                    offset, f"these names overlap past the limit of {SHARING_LIMIT} times their table"
                )
                break
        return names + [""] * (len(starts) - len(names))

    def _entry_offset(self, prefix: str, number: int) -> int:
        return self.header[f"{prefix}off"] + number * self.header[f"{prefix}entsize"]

    def _check_extent(self, title: str, offset: int, size: int, prefix: str, number: int) -> None:
        if size and offset + size > self.blob.size:
            place = f"{title} at {offset:#x} to {offset + size:#x}"
            sections_end = self._entry_offset("sh", self.header["shnum"])
            if prefix == "ph" and not 0 < sections_end <= self.blob.size:
                self.report(self.blob.size, f"the file ends before the end of {place}")
            else:
                message = f"this header puts {place}, past the file's end at {self.blob.size:#x}"
                self.report(self._entry_offset(prefix, number), message)

    def _symbols(self, table: Section) -> Iterator[Symbol]:
        layout = self.layout("IBBHQQ" if self.wide else "IIIBBH")
        if not 0 < table.link < len(self.sections):
            self.report(self._entry_offset("sh", table.number), f"{table.name} links to no table of names")
            return
        if (count := self.blob.available(table.offset, table.size) // layout.size) > SYMBOL_LIMIT:
            self.report(table.offset, f"{count:,} symbols pass the limit of {SYMBOL_LIMIT:,}")
            return
        entries = list(_entries(layout, self.content(table)))
        strings = self.content(self.sections[table.link])
        names = self._names(strings, [entry[0] for entry in entries], table.offset)
        for number, entry in enumerate(entries):
            if self.wide:
                name, info, other, section, value, size = entry
            else:
                name, value, size, info, other, section = entry
            if name and name >= self.sections[table.link].size:
                self.report(
                    table.offset + number * layout.size, f"the name of symbol {number} is outside its table"
                )
            if table.type == elf.SHT_DYNSYM and 0 < section < 0xFF00 and info & 15 <= elf.STT_FUNC:
                section = self._real_section(section, value)
            yield Symbol(
                names[number], value, size, info & 15, info >> 4, other, section, table.number, number
            )

    def _real_section(self, stated: int, address: int) -> int:
        """Tools that remove sections leave the numbers in the loader's symbols as they were."""
        if not self.inferred and stated < len(self.sections) and self.sections[stated].holds(address):
            return stated
        if home := self.section_at(address):
            return home.number
        return elf.SHN_ABS if self.inferred else stated

    def _notes(self, section: Section) -> Iterator[Note]:
        data, layout, position = self.content(section), self.layout("III"), 0
        step = 8 if section.align == 8 else 4
        while position + layout.size <= len(data):
            name_size, size, kind = layout.unpack_from(data, position)
            start = -(-(position + layout.size + name_size) // step) * step
            if start + size > section.size:
                self.report(section.offset + position, f"a note runs past the end of {section.name}")
                return
            if name_size or size or kind:
                yield Note(_name(data, position + layout.size), kind, section.offset + start, size)
                position = -(-(start + size) // step) * step
            else:
                padding = _NOT_ZERO.search(data, position)
                length = (padding.start() if padding else len(data)) - position
                position += max(1, length // (start - position)) * (start - position)


def _entries(layout: struct.Struct, data: bytes) -> Iterator[tuple[int, ...]]:
    return layout.iter_unpack(data[: len(data) - len(data) % layout.size])


def _name(table: bytes, start: int) -> str:
    end = table.find(b"\0", start, start + NAME_LIMIT)
    return table[start : end if end >= 0 else start + NAME_LIMIT].decode(errors="replace")
