"""Source lines from DWARF's line tables."""

import contextlib
import posixpath
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ktui.formats.elf.reader import Elf
from ktui.model.binary import Function, SourceLine
from ktui.model.task import Task

_WORD = 2**32 - 1


@dataclass
class _Unit:
    offset: int
    folders: list[bytes]
    """The first is the one that the others start from. Before version 5 it is stated elsewhere."""
    files: list[tuple[bytes, int]]
    """Each is a name, and the number of its folder."""

    @classmethod
    def of(cls, offset: int, header: Any) -> "_Unit":
        folders = list(map(_name, header.include_directory or ()))
        files = [(_name(file.name), int(file.dir_index or 0)) for file in header.file_entry or ()]
        return (
            cls(offset, folders, files)
            if header.version >= 5
            else cls(offset, [b"", *folders], [(b"", 0), *files])
        )


@dataclass
class _Sequence:
    """Rows for one stretch of code."""

    unit: _Unit
    start: int
    end: int = 0
    rows: "array[int]" = field(default_factory=lambda: array("I"))
    """Three numbers each: the distance from the start, the file and the line."""


class LineTable:
    """It holds what came before any fault, which `problem` names."""

    def __init__(self, elf: Elf, task: Task) -> None:
        self.problem = ""
        self._elf = elf
        self._sequences: list[_Sequence] = []
        self._paths: dict[tuple[int, int], str] = {}
        self._homes: dict[int, bytes] = {}
        if elf.section(".debug_line"):
            self._read(task)

    def of(self, function: Function) -> dict[int, SourceLine]:
        """Returns the lines, by the address where each run of one line starts."""
        start = function.address if self._elf.linked else function.offset
        runs: dict[int, SourceLine] = {}
        previous = None
        for place, line in self._rows(start, start + function.size):
            if line != previous:
                runs[function.address + max(place - start, 0)] = previous = line
        return runs

    def _rows(self, start: int, end: int) -> Iterator[tuple[int, SourceLine]]:
        first = max(0, bisect_right(self._sequences, start, key=lambda sequence: sequence.start) - 1)
        last = bisect_left(self._sequences, end, key=lambda sequence: sequence.start)
        for sequence in self._sequences[first:last]:
            rows, unit = sequence.rows, sequence.unit
            places = memoryview(rows)[::3]
            low = max(0, bisect_right(places, start - sequence.start) - 1)
            high = bisect_left(places, end - sequence.start) if sequence.end > start else 0
            for index in range(3 * low, 3 * high, 3):
                distance, file, line = rows[index : index + 3]
                if line and sequence.start + distance < end and (path := self._path(unit, file)):
                    yield sequence.start + distance, SourceLine(path, line)

    def _path(self, unit: _Unit, file: int) -> str:
        if (unit.offset, file) not in self._paths and file < len(unit.files):
            name, number = unit.files[file]
            home = self._homes.get(unit.offset) or next(iter(unit.folders), b"")
            folder = unit.folders[number] if 0 < number < len(unit.folders) else b""
            path = posixpath.normpath(posixpath.join(home, folder, name)) if name else b""
            self._paths[unit.offset, file] = path.decode(errors="replace")
        return self._paths.get((unit.offset, file), "")

    def _read(self, task: Task) -> None:
        from ktui.formats.elf.dwarf import Dwarf, DwarfError  # Late, since pyelftools is slow to load.

        dwarf = Dwarf(self._elf, task)
        try:
            for offset, header, rows in dwarf.line_tables():
                self._add(_Unit.of(offset, header), rows)
        except DwarfError as error:
            self.problem = f"Source lines are missing: the DWARF {error.cause}."
        except Exception as error:
            self.problem = f"Source lines are missing: the DWARF is damaged ({str(error)[:200]})."
        self._sequences.sort(key=lambda sequence: sequence.start)
        if any(sequence.unit.folders[:1] == [b""] for sequence in self._sequences):
            # Without them, paths are only relative.
            with contextlib.suppress(Exception):
                self._homes.update(dwarf.folders())
        task.check()

    def _add(self, unit: _Unit, rows: Iterator[Any]) -> None:
        code = [section for section in self._elf.sections if section.is_code]
        first_code = min((one.address if self._elf.linked else one.offset for one in code), default=0)
        sequence: _Sequence | None = None
        for row in rows:
            sequence = sequence or _Sequence(unit, row.address)
            if not row.end_sequence:
                sequence.rows.extend(
                    number & _WORD for number in (row.address - sequence.start, row.file, row.line)
                )
                continue
            # The linker leaves the rows of code that it dropped, at an address where there is none.
            if sequence.start >= first_code and sequence.start != _WORD:
                sequence.end = row.address
                self._sequences.append(sequence)
            sequence = None


def _name(value: object) -> bytes:
    """A damaged table may give a name any form."""
    return value[:4096] if isinstance(value, bytes) else b""
