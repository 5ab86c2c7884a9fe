"""Aligns a listing with another, or with assembly text, without regard to where their code lies."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rapidfuzz.distance import Indel

from ktui.model.binary import Instruction, Listing

CONTEXT = 3
_ALIGNED_CELLS = 4 * 10**9
"""The aligner needs a bit for each pair of instructions. Past this, it works through both in steps."""
_STEP = 40_000
_SPARE_LINES = 200
_HEXADECIMAL = re.compile(r"0x[0-9a-f]+")


class Pairing(NamedTuple):
    before: Instruction | None
    after: Instruction | None
    """Both are there if nothing changed."""


@dataclass(frozen=True)
class ListingDiff:
    rows: list[Pairing]

    @property
    def added(self) -> int:
        return sum(row.before is None for row in self.rows)

    @property
    def removed(self) -> int:
        return sum(row.after is None for row in self.rows)

    def hunks(self) -> Iterator[list[Pairing]]:
        start = end = None
        for index, row in enumerate(self.rows):
            if row.before is None or row.after is None:
                if start is not None and end is not None and index - CONTEXT > end:
                    yield self.rows[start:end]
                    start = None
                start, end = max(0, index - CONTEXT) if start is None else start, index + CONTEXT + 1
        if start is not None:
            yield self.rows[start:end]


def line_of(listing: Listing, address: int, source: str) -> int | None:
    """The line of an instruction in assembly that may have been edited since. If it is gone, the nearest."""
    index, lines = listing.index_at(address), source.split("\n")
    labels = (f"{listing.function.name}:", f'"{listing.function.name}":')
    start = next((number for number, line in enumerate(lines) if line.startswith(labels)), None)
    if index is None or start is None:
        return None
    ids: dict[str, int] = {}
    listed = [ids.setdefault(found.text, len(ids)) for found in listing.instructions]
    # Further on, other functions would offer matches of their own.
    written = [ids.get(_written(line), -1) for line in lines[start : start + 3 * len(listed) + _SPARE_LINES]]
    pairs = [(-1, 0), *_align(listed, written)]
    before, line = max(pair for pair in pairs if pair[0] <= index)
    after = next((j for i, j in pairs if i > index), len(written))
    return start + max(line, min(line + index - before, after - 1)) + 1


def _written(line: str) -> str:
    """Raw words have their instruction as a comment."""
    parts = [part.strip() for part in line.split("//")]
    return parts[1] if parts[0].startswith(".long") and len(parts) > 1 else parts[0]


def diff_listings(before: Listing, after: Listing) -> ListingDiff:
    old, new = _code(before), _code(after)
    ids: dict[str, int] = {}
    old_ids = [ids.setdefault(_shape(found, before), len(ids)) for found in old]
    new_ids = [ids.setdefault(_shape(found, after), len(ids)) for found in new]
    pairs = _align(old_ids, new_ids)
    # A branch is the same if it leads to the same stretch between matched instructions.
    old_stretch, new_stretch = _stretches(old, [i for i, _ in pairs]), _stretches(new, [j for _, j in pairs])
    # It must also stay with a label that both have. Those made up from addresses tell nothing.
    new_labels = {name: address for address, name in after.labels.items() if not name.startswith(".L")}
    rows: list[Pairing] = []
    old_next = new_next = 0
    for i, j in [*pairs, (len(old), len(new))]:
        if i < len(old) and old[i].target is not None:
            labelled = new_labels.get(before.labels.get(old[i].target or 0, ""), new[j].target)
            if labelled != new[j].target or old_stretch.get(old[i].target) != new_stretch.get(new[j].target):
                continue
        rows += [Pairing(found, None) for found in old[old_next:i]]
        rows += [Pairing(None, found) for found in new[new_next:j]]
        if i < len(old):
            rows.append(Pairing(old[i], new[j]))
        old_next, new_next = i + 1, j + 1
    return ListingDiff(rows)


def _code(listing: Listing) -> list[Instruction]:
    """Without the padding at its end, which follows from its size."""
    code = list(listing.instructions)
    while code and code[-1].text.lower().startswith((".fill", "nop", "s_nop")):
        code.pop()
    return code


def _shape(found: Instruction, listing: Listing) -> str:
    if found.target is None:
        return found.text
    function = listing.function
    inside = function.address <= found.target < function.address + function.size
    label = listing.labels.get(found.target, "")
    if label and label in found.text:
        return found.text.replace(label, "" if inside or label.startswith(".L") else label)
    place = "" if inside or found.note.startswith(("0x", ".")) else found.note
    lead = found.text.rpartition(" ")[0]
    # A scalar add may hold its distance in either operand.
    return f"{_HEXADECIMAL.sub('', lead) if found.kind == 'scalar' else lead} {place}"


def _align(old: list[int], new: list[int]) -> list[tuple[int, int]]:
    pairs: list[tuple[int, int]] = []
    i = j = 0
    while i < len(old) and j < len(new):
        last = (len(old) - i) * (len(new) - j) <= _ALIGNED_CELLS
        step = max(len(old), len(new)) if last else _STEP
        blocks = Indel.editops(old[i : i + step], new[j : j + step]).as_matching_blocks()
        found = [(i + block.a + k, j + block.b + k) for block in blocks for k in range(block.size)]
        if last:
            return pairs + found
        # Matches near the cut may be forced, so the next step goes over them again.
        pairs += found[: len(found) // 2 + 1]
        i, j = (pairs[-1][0] + 1, pairs[-1][1] + 1) if len(found) > step // 8 else (i + step, j + step)
    return pairs


def _stretches(code: list[Instruction], matched: list[int]) -> dict[int | None, int]:
    """For each address, how many matched instructions come before it."""
    is_matched, count = set(matched), 0
    stretches: dict[int | None, int] = {}
    for index, found in enumerate(code):
        stretches[found.address] = count
        count += index in is_matched
    return stretches
