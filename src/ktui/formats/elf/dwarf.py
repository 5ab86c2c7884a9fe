"""Hands an object's debug sections to pyelftools.

They come through ktui's own ELF reader, which limits their size, and relocates those of AMDGPU objects.
"""

import io
from collections.abc import Iterator
from typing import Any, Literal

from elftools.construct import ExprAdapter
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.dwarf.lineprogram import LineProgram, LineState
from elftools.dwarf.structs import DWARFStructs

from ktui.formats.elf.reader import TABLE_LIMIT, Elf
from ktui.formats.elf.records import SHF_ALLOC, SHF_COMPRESSED, Section
from ktui.formats.packed import Method, Packed
from ktui.model.binary import DamagedError
from ktui.model.errors import InputError
from ktui.model.task import Task
from ktui.model.text import format_bytes

LINE_TABLE_LIMIT = 32 * 2**20
FILE_LIMIT = 100_000
"""Of the folders, and of the files, that one line table lists."""

_METHODS: dict[int, Method] = {1: "zlib", 2: "zstd"}
# By machine, the sizes of the relocations that write a plain address.
_ABSOLUTE = {62: {1: 8, 10: 4}, 183: {257: 8, 258: 4}, 224: {3: 8, 6: 4}}
_SECTION_ARGUMENTS = [name for name in DWARFInfo.__init__.__annotations__ if name.endswith("_sec")]
_END_OF_SEQUENCE = b"\0\1\1"
_CHUNK_BYTES = 2**15


class DwarfError(InputError):
    """Its cause completes "The DWARF ..."."""


class _LimitedStructs(DWARFStructs):
    """A list whose entries take no bytes would otherwise be built to any length that it states."""

    _structs_cache = {}  # noqa: RUF012 (it shadows the library's)

    def _create_leb128(self) -> None:
        super()._create_leb128()
        number: Any = self.Dwarf_uleb128

        def limited_number(name: str) -> Any:
            return ExprAdapter(number(name), _limited, _limited) if name.endswith("_count") else number(name)

        self.Dwarf_uleb128 = limited_number  # type: ignore[assignment]


def _limited(count: Any, _: object) -> Any:
    if count > FILE_LIMIT:
        raise DwarfError(f"lists more files than the limit of {FILE_LIMIT:,}")
    return count


class Dwarf:
    """In an unlinked object, where every section starts at 0, code goes by its offset in the file.

    pyelftools may raise anything on damaged data.
    """

    def __init__(self, elf: Elf, task: Task) -> None:
        self._elf = elf
        self._task = task
        self._order: Literal["little", "big"] = "little" if elf.order == "<" else "big"

    def line_tables(self) -> Iterator[tuple[int, Any, Iterator[LineState]]]:
        """Yields the offset, header and rows of each. A cubin has tables that no unit refers to."""
        info = self._open("line", "line_str", "str")
        assert info.debug_line_sec
        data = info.debug_line_sec.stream.read()
        offset = 0
        while offset < len(data):
            self._task.check()
            is_wide = data.startswith(b"\xff\xff\xff\xff", offset)
            start = offset + (12 if is_wide else 4)
            if not 2 <= (version := int.from_bytes(data[start : start + 2], self._order)) <= 5:
                raise DwarfError(f"has a line table of the unknown version {version}")
            structs = _LimitedStructs(
                self._order == "little", 64 if is_wide else 32, info.config.default_address_size
            )
            table = info._parse_line_program_at_offset(offset, structs)
            yield offset, table.header, self._rows(table, data)
            offset = table.program_end_offset

    def folders(self) -> Iterator[tuple[int, bytes]]:
        """Yields the offset of each unit's line table, and the folder that its paths start from."""
        for unit in self._open("info", "abbrev", "str", "line_str", "str_offsets", "addr").iter_CUs():
            self._task.check()
            attributes = unit.get_top_DIE().attributes
            if "DW_AT_stmt_list" in attributes and "DW_AT_comp_dir" in attributes:
                yield attributes["DW_AT_stmt_list"].value, bytes(attributes["DW_AT_comp_dir"].value)

    def _rows(self, table: LineProgram, data: bytes) -> Iterator[LineState]:
        """Decodes a few sequences at a time, which bounds the memory and lets a cancel through."""
        start, end, reach = table.program_start_offset, table.program_end_offset, _CHUNK_BYTES
        while start < end:
            self._task.check()
            found = data.find(_END_OF_SEQUENCE, start + reach, end)
            stop = found + len(_END_OF_SEQUENCE) if found >= 0 else end
            entries = LineProgram(table.header, table.stream, table.structs, start, stop).get_entries()
            last = entries[-1].state if entries else None
            if stop == end or (last and last.end_sequence and table.stream.tell() == stop):
                yield from (entry.state for entry in entries if entry.state)
                start, reach = stop, _CHUNK_BYTES
            else:
                # Those bytes were part of an operand.
                reach = 2 * (stop - start)

    def _open(self, *names: str) -> DWARFInfo:
        sections: dict[str, Any] = dict.fromkeys(_SECTION_ARGUMENTS)
        for name in names:
            if section := self._elf.section(f".debug_{name}"):
                content = self._content(section, LINE_TABLE_LIMIT if name == "line" else TABLE_LIMIT)
                stream = io.BytesIO(self._relocated(section, content))
                sections[f"debug_{name}_sec"] = DebugSectionDescriptor(
                    stream, section.name, 0, len(content), 0
                )
        return DWARFInfo(DwarfConfig(self._order == "little", "", 8 if self._elf.wide else 4), **sections)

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
