"""Reads the table that `nvdisasm --life-range-mode narrow` prints beside a function."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ktui.model.binary import Instruction
from ktui.model.pressure import RegisterFile

FILES = {
    "GPR": RegisterFile("registers", "R", 0, 256, True),
    "UGPR": RegisterFile("uniform", "UR", 256, 256, False),
    "PRED": RegisterFile("predicates", "P", 512, 8, False),
}

_ADDRESS = re.compile(r"\s*/\*([0-9a-f]{1,16})\*/")
_LIVE = str.maketrans("^vx: ", "11110")
_WRITTEN = str.maketrans("^vx: ", "10100")
_MARKS = re.compile(r"[ ^vx:]+")
_LEAVES = ("BRA", "BRX", "JMP", "JMX", "EXIT", "RET")


class Row(NamedTuple):
    live: int
    writes: int


def read_life_ranges(text: str) -> dict[int, Row]:
    """By the offset of each instruction. A column's marks start below its registers' numbers."""
    rows: dict[int, Row] = {}
    titles: list[str] = []
    starts: list[int] = []
    for line in text.split("\n"):
        code, _, table = line.rpartition("// |")
        cells = table.split("|")[:-1]
        if not titles:
            titles = [cell.strip() for cell in cells]
        elif "#" in table:
            starts = [cell.find("#") + 2 for cell in cells]
        elif address := _ADDRESS.match(code):
            live = writes = 0
            for title, start, cell in zip(titles, starts, cells, strict=False):
                if title in FILES and _MARKS.fullmatch(marks := cell[start:][::-1]):
                    live |= int(marks.translate(_LIVE), 2) << FILES[title].first
                    writes |= int(marks.translate(_WRITTEN), 2) << FILES[title].first
            rows[int(address[1], 16)] = Row(live, writes)
    return rows


def arrivals_in(instructions: Sequence[Instruction]) -> dict[int, list[int]]:
    """For each instruction that a branch leads to or follows, those that may run just before it."""
    indexes = {found.address: index for index, found in enumerate(instructions)}
    arrivals: dict[int, list[int]] = {}
    for index, found in enumerate(instructions):
        # A branch with a predicate as its guard or as an operand may fall through.
        if found.text.startswith(_LEAVES) and "," not in found.text and index + 1 < len(instructions):
            arrivals[index + 1] = []
    for index, found in enumerate(instructions):
        if found.target in indexes and "BSSY" not in found.text:
            target = indexes[found.target]
            arrivals.setdefault(target, [target - 1] if target else []).append(index)
    return arrivals
