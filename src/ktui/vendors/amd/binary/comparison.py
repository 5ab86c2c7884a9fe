"""Compares an object with what was built from its export."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from ktui.formats.elf import Section
from ktui.hosts.host import Host
from ktui.model.binary import Instruction, Listing
from ktui.model.task import Task
from ktui.vendors.amd.binary.code_object import AmdCodeObject
from ktui.vendors.amd.binary.descriptor import ENTRY, Descriptor
from ktui.vendors.amd.binary.references import find_references
from ktui.vendors.amd.binary.source import exported_sections

_NUMBER = re.compile(r"(?<=[ (])-?(?:0x[0-9a-f]+|\d+)")


class Comparison:
    def __init__(self, original: AmdCodeObject, rebuilt: AmdCodeObject, listings: Sequence[Listing]) -> None:
        self._original = original
        self._rebuilt = rebuilt
        self._listings = listings

    def descriptors(self) -> dict[str, str]:
        """By kernel. Where its code lies is the linker's to say, so only where that leads is compared."""
        found = {}
        for name, before in self._original.descriptors.items():
            after = self._rebuilt.descriptors.get(name)
            if after is None:
                found[name] = f"the descriptor of {name} is missing"
            elif _without_entry(before) != _without_entry(after):
                old, new = next(
                    pair
                    for pair in zip(before.fields(), after.fields(), strict=True)
                    if pair[0].value != pair[1].value and pair[0].offset != before.offset + ENTRY.start
                )
                found[name] = f"descriptor of {name}: {old.name} {old.value} became {new.value}"
            elif _place(self._original, before.entry) != _place(self._rebuilt, after.entry):
                found[name] = f"the descriptor of {name} points at other code"
        return found

    def moved(self) -> bool:
        """Whether any descriptor lies at another distance from its code."""
        rebuilt = self._rebuilt.descriptors
        return any(
            name in rebuilt and d.data != rebuilt[name].data for name, d in self._original.descriptors.items()
        )

    def metadata(self, exact: bool) -> list[str]:
        before, after = self._original.notes, self._rebuilt.notes
        if [note.data for note in before] == [note.data for note in after]:
            return []
        if not exact and [note.tree().plain() for note in before] == [note.tree().plain() for note in after]:
            return []
        old, new = (b"".join(note.data for note in notes) for notes in (before, after))
        return [f"the metadata differs from its byte {_first_difference(old, new)} on"]

    def code(self) -> list[str]:
        return [text for section in self._original.code_sections for text in self._section(section)]

    def data(self) -> list[str]:
        sections = [section for section in exported_sections(self._original) if not section.is_code]
        return [text for section in sections for text in self._section(section)]

    def disassembly(self, host: Host, task: Task) -> list[str]:
        functions = [function for function in self._rebuilt.functions if function.size]
        rebuilt = self._rebuilt.disassemble(host, functions, task)
        if len(rebuilt) != len(self._listings):
            return [f"{len(self._listings)} functions became {len(rebuilt)}"]
        found = []
        for before, after in zip(self._listings, rebuilt, strict=True):
            pairs = zip_longest(_meanings(self._original, before), _meanings(self._rebuilt, after))
            if (index := next((i for i, (old, new) in enumerate(pairs) if old != new), None)) is not None:
                old, new = (_shown(listing.instructions, index) for listing in (before, after))
                address = before.instructions[min(index, len(before.instructions) - 1)].address
                found.append(f"{before.function.name} at {address:#x}: {old} became {new}")
        return found

    def _section(self, section: Section) -> Iterator[str]:
        twin = self._rebuilt.elf.section(section.name)
        if twin is None:
            yield f"section {section.name} is missing"
            return
        old, new = _content(self._original, section), _content(self._rebuilt, twin)
        if old == new and section.size == twin.size:
            return
        start = _first_difference(old, new) // 4 * 4
        address, what = section.address + start, ""
        for listing in self._listings:
            if (index := listing.index_at(address)) is not None:
                what = f" ({listing.function.name}: {listing.instructions[index].text})"
        before, after = (data[start : start + 4].hex(" ") or "the end" for data in (old, new))
        yield f"{section.name} at {address:#x}{what}: {before} became {after}"


def _without_entry(descriptor: Descriptor) -> bytes:
    return descriptor.data[: ENTRY.start] + descriptor.data[ENTRY.stop :]


def _content(subject: AmdCodeObject, section: Section) -> bytearray:
    data = bytearray(subject.elf.content(section))
    for descriptor in subject.descriptors.values():
        if section.holds(descriptor.address):
            start = descriptor.address - section.address
            data[start + ENTRY.start : start + ENTRY.stop] = bytes(8)
    return data


def _first_difference(old: bytes | bytearray, new: bytes | bytearray) -> int:
    return next(
        (i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )


def _place(subject: AmdCodeObject, address: int) -> tuple[str, int]:
    section = subject.elf.section_at(address)
    if section and section.name == ".got":
        return next(((r.symbol, 0) for r in subject.elf.relocations if r.address == address), ("", address))
    return (section.name, address - section.address) if section else ("", address)


def _meanings(subject: AmdCodeObject, listing: Listing) -> Iterator[object]:
    """An address counts by the place that it leads to."""
    computed = {reference.position for reference in find_references(listing.instructions)}
    for position, found in enumerate(listing.instructions):
        if found.target is None:
            yield found.text, found.size
        else:
            lead = _NUMBER.sub("", found.text) if position in computed else found.mnemonic
            yield lead, _place(subject, found.target)


def _shown(instructions: Sequence[Instruction], index: int) -> str:
    return f"`{instructions[index].text}`" if index < len(instructions) else "the end"
