"""Source lines from DWARF's line tables."""

import contextlib
import posixpath
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from ktui.formats.elf.dwarf import Cursor, Dwarf, DwarfError, Value
from ktui.formats.elf.reader import Elf
from ktui.model.binary import Function, SourceLine
from ktui.model.task import Task

LINE_TABLE_LIMIT = 32 * 2**20
RECORD_LIMIT = 1_000_000
"""Of tables, sequences, folders and files together."""

_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = range(5)
_CONSTANT_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2
_PATH, _FOLDER_INDEX = 1, 2
_WORD = 2**32 - 1
_CHECKED_BYTES = 2**16


@dataclass
class _Unit:
    offset: int
    folders: list[Value]
    """The first is the one that the others start from. Before version 5 it is stated elsewhere."""
    files: list[tuple[Value, Value]]
    """The name, and the number of its folder."""


@dataclass
class _Sequence:
    """Rows for one stretch of code."""

    unit: _Unit
    start: int
    end: int = 0
    rows: "array[int]" = field(default_factory=lambda: array("I"))
    """Three numbers each: the distance from the start, the file and the line."""


class LineTable:
    """Holds what came before any fault, which `problem` names."""

    def __init__(self, elf: Elf, task: Task) -> None:
        self.problem = ""
        self._elf = elf
        self._dwarf = Dwarf(elf, task)
        self._sequences: list[_Sequence] = []
        self._paths: dict[tuple[int, int], str] = {}
        self._records = 0
        try:
            for offset, cursor in self._dwarf.cursor(".debug_line", limit=LINE_TABLE_LIMIT).units():
                self._read_unit(offset, cursor, task)
        except DwarfError as error:
            self.problem = f"Source lines are missing: the DWARF {error.cause}."
        self._sequences.sort(key=lambda sequence: sequence.start)
        self._homes: dict[int, Value] = {}
        if any(sequence.unit.folders[:1] == [0] for sequence in self._sequences):
            # Without them, paths are only relative.
            with contextlib.suppress(DwarfError):
                self._homes.update(self._dwarf.folders())

    def of(self, function: Function) -> dict[int, SourceLine]:
        """By the address where each run of one line starts."""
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
            home = self._homes.get(unit.offset) or next(iter(unit.folders), 0)
            folder = unit.folders[number] if isinstance(number, int) and 0 < number < len(unit.folders) else 0
            parts = [bytes(part) for part in (home, folder, name) if isinstance(part, memoryview)]
            path = posixpath.normpath(posixpath.join(b"", *parts)) if isinstance(name, memoryview) else b""
            self._paths[unit.offset, file] = path.decode(errors="replace")
        return self._paths.get((unit.offset, file), "")

    def _count(self, more: int = 1) -> None:
        self._records += more
        if self._records > RECORD_LIMIT:
            raise DwarfError(f"has more tables, sequences and files than the limit of {RECORD_LIMIT:,}")

    def _read_unit(self, offset: int, cursor: Cursor, task: Task) -> None:
        self._count()
        if not 2 <= (version := cursor.fixed(2)) <= 5:
            raise DwarfError(f"has a line table of the unknown version {version}")
        cursor.skip(2 * (version == 5))
        program = cursor.fixed(cursor.offset_size) + cursor.position
        rules = _Rules.read(cursor, version)
        unit = _Unit(offset, [0], [(0, 0)])
        if version == 5:
            unit.folders = [entry.get(_PATH, 0) for entry in self._entries(cursor)]
            unit.files = [
                (entry.get(_PATH, 0), entry.get(_FOLDER_INDEX, 0)) for entry in self._entries(cursor)
            ]
        else:
            while folder := cursor.text():
                self._count()
                unit.folders.append(folder)
            while name := cursor.text():
                self._count()
                number, _time, _size = cursor.number(), cursor.number(), cursor.number()
                unit.files.append((name, number))
        cursor.position = program
        while cursor.position < cursor.end:
            self._count()
            # The linker leaves the rows of code that it dropped, at an address where there is none.
            if (sequence := _run(unit, rules, cursor, task)) and self._is_code(sequence.start):
                self._sequences.append(sequence)

    def _entries(self, cursor: Cursor) -> Iterator[dict[int, Value]]:
        shape = [(cursor.number(), cursor.number()) for _ in range(cursor.fixed(1))]
        count = cursor.number()
        self._count(count)
        for _ in range(count):
            before = cursor.position
            yield {name: self._dwarf.value(cursor, form) for name, form in shape}
            if cursor.position - before < max(1, len(shape)):
                raise DwarfError("lists files that take no bytes")

    def _is_code(self, place: int) -> bool:
        return place >= self._first_code and place != _WORD

    @cached_property
    def _first_code(self) -> int:
        starts = (s.address if self._elf.linked else s.offset for s in self._elf.sections if s.is_code)
        return min(starts, default=0)


@dataclass(frozen=True)
class _Rules:
    step: int
    """The bytes of the shortest instruction."""
    operands: list[int]
    """How many each standard opcode has."""
    special: list[tuple[int, int]]
    """What each of the other opcodes adds to the address and to the line."""

    @classmethod
    def read(cls, header: Cursor, version: int) -> "_Rules":
        step = header.fixed(1)
        header.skip(1 + (version >= 4))
        least_lines, lines, standard = header.fixed(1, signed=True), header.fixed(1), header.fixed(1)
        if not (lines and standard):
            raise DwarfError("has a line table with no opcodes")
        operands = [0, *(header.fixed(1) for _ in range(standard - 1))]
        return cls(step, operands, _special_opcodes(step, least_lines, lines, standard))


@lru_cache(maxsize=16)
def _special_opcodes(step: int, least_lines: int, lines: int, standard: int) -> list[tuple[int, int]]:
    return [(n // lines * step, least_lines + n % lines) for n in range(256 - standard)]


def _run(unit: _Unit, rules: _Rules, cursor: Cursor, task: Task) -> _Sequence | None:
    """The state machine, up to the end of one sequence."""
    sequence: _Sequence | None = None
    address, file, line, written = 0, 1, 1, (-1, -1)
    data, standard, check_at = cursor.data, len(rules.operands), 0
    while cursor.position < cursor.end:
        if cursor.position >= check_at:
            task.check()
            check_at = cursor.position + _CHECKED_BYTES
        opcode = data[cursor.position]
        cursor.position += 1
        if opcode >= standard or opcode == _COPY:
            if opcode >= standard:
                more_bytes, more_lines = rules.special[opcode - standard]
                address, line = address + more_bytes, line + more_lines
            sequence = sequence or _Sequence(unit, address)
            if (file, line) != written and 0 <= address - sequence.start <= _WORD:
                sequence.rows.extend((address - sequence.start, file & _WORD, line & _WORD))
                written = file, line
        elif opcode == _EXTENDED:
            size, kind = cursor.number(), cursor.fixed(1)
            if kind == _END_SEQUENCE:
                break
            operand = cursor.fixed(max(size - 1, 0))
            address = operand % 2**64 if kind == _SET_ADDRESS else address
        elif opcode == _ADVANCE_PC:
            address += cursor.number() * rules.step
        elif opcode == _ADVANCE_LINE:
            line += cursor.number(signed=True)
        elif opcode == _SET_FILE:
            file = cursor.number()
        elif opcode == _CONSTANT_ADD_PC:
            address += rules.special[-1][0]
        elif opcode == _FIXED_ADVANCE_PC:
            address += cursor.fixed(2)
        else:
            for _ in range(rules.operands[opcode]):
                cursor.number()
    if sequence:
        sequence.end = address
    return sequence
