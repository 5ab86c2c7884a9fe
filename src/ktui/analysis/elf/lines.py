"""Source lines from DWARF."""

import posixpath
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

from ktui.analysis.elf.reader import TABLE_LIMIT, Elf
from ktui.model.binary import SourceLine
from ktui.model.errors import CancelledError
from ktui.model.task import Task

LINE_TABLE_LIMIT = 32 * 2**20


class LineTable:
    """Empty for a file without DWARF, or with DWARF that is damaged or past the limits."""

    def __init__(self, elf: Elf, task: Task) -> None:
        rows: dict[int, SourceLine | None] = {}
        table = elf.section(".debug_line")
        debug_bytes = sum(section.file_size for section in elf.sections if section.name.startswith(".debug"))
        if table and table.size <= LINE_TABLE_LIMIT and debug_bytes <= TABLE_LIMIT:
            try:
                for address, line in _rows(elf, task):
                    # The end of one sequence must not hide the start of the next.
                    if line or address not in rows:
                        rows[address] = line
            except CancelledError:
                raise
            except Exception:  # pyelftools has no one error for damaged input.
                rows = {}
        self._addresses = sorted(rows)
        self._lines = [rows[address] for address in self._addresses]

    def between(self, start: int, end: int) -> dict[int, SourceLine]:
        """By the address where each run of one line starts."""
        runs: dict[int, SourceLine] = {}
        previous = None
        for index in range(
            max(0, bisect_right(self._addresses, start) - 1), bisect_left(self._addresses, end)
        ):
            if (line := self._lines[index]) and line != previous:
                runs[max(start, self._addresses[index])] = previous = line
        return runs


def _rows(elf: Elf, task: Task) -> Iterator[tuple[int, SourceLine | None]]:
    from elftools.elf.elffile import ELFFile

    reader: Any = ELFFile
    dwarf = reader(elf.blob.stream()).get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
    for unit in dwarf.iter_CUs():
        task.check()
        if (program := dwarf.line_program_for_CU(unit)) is None:
            continue
        files = _files(unit, program)
        for entry in program.get_entries():
            if state := entry.state:
                known = state.line and not state.end_sequence and state.file in files
                yield state.address, SourceLine(files[state.file], state.line) if known else None


def _files(unit: Any, program: Any) -> dict[int, str]:
    first = 0 if program["version"] >= 5 else 1
    home = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
    folders = dict(enumerate(program["include_directory"], first))
    return {
        number: posixpath.normpath(
            posixpath.join(home.value if home else b"", folders.get(file.dir_index, b""), file.name)
        ).decode(errors="replace")
        for number, file in enumerate(program["file_entry"], first)
    }
