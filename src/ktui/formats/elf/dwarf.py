"""The little of DWARF's encoding that source lines need, for versions 2 to 5.

pyelftools takes ten times as long, in one call that cannot be cancelled or limited, and it does not
relocate AMDGPU objects.
"""

from collections.abc import Iterator
from typing import Literal

from ktui.formats.elf.reader import TABLE_LIMIT, Elf
from ktui.formats.elf.records import SHF_ALLOC, SHF_COMPRESSED, Section
from ktui.formats.packed import Method, Packed
from ktui.model.binary import DamagedError
from ktui.model.errors import InputError
from ktui.model.task import Task
from ktui.model.text import format_bytes

PATH_LIMIT = 4096

Value = int | memoryview
"""Text is a view, so that many uses of one string cost nothing."""

_METHODS: dict[int, Method] = {1: "zlib", 2: "zstd"}
# By machine, the sizes of the relocations that write a plain address.
_ABSOLUTE = {62: {1: 8, 10: 4}, 183: {257: 8, 258: 4}, 224: {3: 8, 6: 4}}
_FORM_ADDRESS, _FORM_STRING, _FORM_IMPLICIT = 0x01, 0x08, 0x21
_FIXED_FORMS = {
    0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8, 0x19: 0, 0x1E: 16,
    0x20: 8, _FORM_IMPLICIT: 0, 0x25: 1, 0x26: 2, 0x27: 3, 0x28: 4,
}  # fmt: skip
_NUMBER_FORMS = (0x0D, 0x0F, 0x15, 0x1A, 0x1B, 0x1F01, 0x1F02)
_OFFSET_FORMS = (0x10, 0x17, 0x1F20, 0x1F21)
_BLOCK_FORMS = (0x09, 0x18)
_STRING_SECTIONS = {0x0E: ".debug_str", 0x1F: ".debug_line_str"}
_AT_LINES, _AT_FOLDER = 0x10, 0x1B
_SEARCHED_ABBREVIATIONS = 2**20


class DwarfError(InputError):
    """Its cause completes "The DWARF ..."."""


class Cursor:
    def __init__(self, data: bytes, order: Literal["little", "big"], position: int, end: int) -> None:
        self.data = data
        self.order = order
        self.position = position
        self.end = min(end, len(data))
        self.offset_size = 4
        self.address_size = 8

    def skip(self, size: int) -> None:
        self.position += size
        if self.position > self.end:
            raise DwarfError("ends inside a record")

    def fixed(self, size: int, signed: bool = False) -> int:
        self.skip(size)
        return int.from_bytes(self.data[self.position - size : self.position], self.order, signed=signed)

    def number(self, signed: bool = False) -> int:
        """In LEB128."""
        value = 0
        for shift in range(0, 70, 7):
            byte = self.fixed(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (0x80 << shift) if signed and byte & 0x40 else value
        raise DwarfError("has a number of more than 64 bits")

    def text(self) -> memoryview:
        start = self.position
        stop = self.data.find(b"\0", start, self.end)
        self.skip((stop if stop >= 0 else max(start, self.end)) + 1 - start)
        return memoryview(self.data)[start : min(stop, start + PATH_LIMIT)]

    def units(self) -> Iterator[tuple[int, "Cursor"]]:
        """Each with its offset."""
        while (start := self.position) < self.end:
            length, offset_size = self.fixed(4), 4
            if length == 0xFFFFFFFF:
                length, offset_size = self.fixed(8), 8
            unit = Cursor(self.data, self.order, self.position, self.position + length)
            unit.offset_size = offset_size
            self.skip(length)
            yield start, unit


class Dwarf:
    """In an unlinked object, where every section starts at 0, code goes by its offset in the file."""

    def __init__(self, elf: Elf, task: Task) -> None:
        self._elf = elf
        self._task = task
        self._order: Literal["little", "big"] = "little" if elf.order == "<" else "big"
        self._contents: dict[str, bytes] = {}

    def cursor(self, name: str, position: int = 0, limit: int = TABLE_LIMIT) -> Cursor:
        if name not in self._contents:
            section = self._elf.section(name)
            self._contents[name] = self._relocated(section, self._content(section, limit)) if section else b""
        return Cursor(self._contents[name], self._order, position, len(self._contents[name]))

    def value(self, unit: Cursor, form: int) -> Value:
        if form in _STRING_SECTIONS:
            strings = self.cursor(_STRING_SECTIONS[form], unit.fixed(unit.offset_size))
            stop = strings.data.find(b"\0", strings.position, strings.position + PATH_LIMIT)
            return memoryview(strings.data)[strings.position : max(stop, 0)]
        if form == _FORM_STRING:
            return unit.text()
        if form in _NUMBER_FORMS:
            return unit.number()
        if form in _BLOCK_FORMS:
            unit.skip(unit.number())
            return 0
        if form in _FIXED_FORMS:
            return unit.fixed(_FIXED_FORMS[form])
        if form == _FORM_ADDRESS or form in _OFFSET_FORMS:
            return unit.fixed(unit.address_size if form == _FORM_ADDRESS else unit.offset_size)
        raise DwarfError(f"has a value of the unknown form {form:#x}")

    def folders(self) -> Iterator[tuple[int, Value]]:
        """The offset of each line table before version 5, and the folder that its paths start from."""
        shapes: dict[tuple[int, int], list[tuple[int, int]]] = {}
        budget = len(self.cursor(".debug_abbrev").data) + _SEARCHED_ABBREVIATIONS
        for _, unit in self.cursor(".debug_info").units():
            self._task.check()
            if unit.fixed(2) > 4:
                continue
            table, unit.address_size, code = unit.fixed(unit.offset_size), unit.fixed(1), unit.number()
            if (table, code) not in shapes:
                cursor = self.cursor(".debug_abbrev", table)
                cursor.end = min(cursor.end, table + budget)
                shapes[table, code] = _shape(cursor, code)
                budget -= cursor.position - table
            values = {name: self.value(unit, form) for name, form in shapes[table, code]}
            if isinstance(lines := values.get(_AT_LINES), int) and _AT_FOLDER in values:
                yield lines, values[_AT_FOLDER]

    def _content(self, section: Section, limit: int) -> bytes:
        blob, method, size = self._elf.blob.part(section.offset, section.file_size), None, section.file_size
        header = self._elf.layout("I4xQ8x" if self._elf.wide else "II4x")
        if section.flags & SHF_COMPRESSED:
            number, size = header.unpack(blob.read(0, header.size).ljust(header.size, b"\0"))
            if (method := _METHODS.get(number)) is None:
                raise DwarfError(f"is compressed by the unknown method {number}")
        if size > limit:
            raise DwarfError(f"has a {section.name} larger than the limit of {format_bytes(limit)}")
        if method is None:
            return blob.read(0, size)
        try:
            return Packed(blob.part(header.size, blob.size), method).read(0, size, self._task)
        except DamagedError as error:
            raise DwarfError(f"is damaged at {error.damage}") from error

    def _relocated(self, section: Section, data: bytes) -> bytes:
        if self._elf.linked:
            return data
        patched, sizes = bytearray(data), _ABSOLUTE.get(self._elf.header["machine"], {})
        for place, kind, symbol, addend in self._elf.unapplied(section):
            home, size = self._elf.section_of(symbol), sizes.get(kind, 0)
            value = symbol.value + addend + (home.offset if home and home.flags & SHF_ALLOC else 0)
            if place + size <= len(patched):
                patched[place : place + size] = (value % 256**size).to_bytes(size, self._order)
        return bytes(patched)


def _shape(table: Cursor, code: int) -> list[tuple[int, int]]:
    """The attributes and forms of one abbreviation. Those that take no bytes are left out."""
    while found := table.number():
        table.number()  # Its tag.
        table.skip(1)
        shape = []
        while (pair := (table.number(), table.number())) != (0, 0):
            if pair[1] == _FORM_IMPLICIT:
                table.number()
            if _FIXED_FORMS.get(pair[1]) != 0:
                shape.append(pair)
        if found == code:
            return shape
    return []
