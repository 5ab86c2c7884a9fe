"""The names that an export gives to addresses."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

from ktui.formats.elf import Section, Symbol
from ktui.formats.elf import records as elf_records
from ktui.vendors.amd.binary.code_object import AmdCodeObject

_IDENTIFIER = re.compile(r"[A-Za-z_.$][\w.$]*", re.ASCII)
_REGISTER = re.compile(r"(?:[vsa]|acc|ttmp)\d+|(?:vcc|exec)(?:_lo|_hi|z)?|m0|scc|null|off")
_VISIBILITIES = ("", ".internal", ".hidden", ".protected")
_PROTECTED = 3
_TYPES = {elf_records.STT_FUNC: "@function", elf_records.STT_OBJECT: "@object"}


def quoted(name: str) -> str:
    if _IDENTIFIER.fullmatch(name):
        return name
    return '"' + re.sub(r'["\\\x00-\x1f]', "_", name) + '"'


class SourceSymbols:
    def __init__(self, subject: AmdCodeObject, sections: list[Section]) -> None:
        self._sections = sections
        self._at: dict[int, list[Symbol]] = {}
        self._labels: dict[int, str] = {}
        self._descriptor_visibility = {
            s.name: s.other & 3 for s in subject.elf.defined if s.name.endswith(".kd")
        }
        numbers = {section.number for section in sections}
        symbols = [
            s for s in subject.elf.defined if s.section in numbers and s.name[:-3] not in subject.descriptors
        ]
        known = {symbol.name for symbol in symbols}
        symbols += [
            Symbol(kernel.name, kernel.address, 0, elf_records.STT_FUNC, 1, _PROTECTED, 0, 0, 0)
            for kernel in subject.kernels
            if kernel.size and kernel.name not in known
        ]
        uses = Counter(symbol.name for symbol in symbols)
        for symbol in symbols:
            # Local names may repeat in an object, or spell a register, but not in a source.
            if symbol.binding == elf_records.STB_LOCAL and (
                uses[symbol.name] > 1 or _REGISTER.fullmatch(symbol.name)
            ):
                symbol = symbol._replace(name=f"{symbol.name}.{symbol.value:x}")
            self._at.setdefault(symbol.value, []).append(symbol)
        self._starts = sorted(self._at)

    @property
    def addresses(self) -> set[int]:
        """Where something must be defined. Complete once every label has been asked for."""
        return self._at.keys() | self._labels.keys()

    def at(self, address: int) -> list[Symbol]:
        return self._at.get(address, [])

    def label(self, address: int) -> str:
        """A name for exactly this address, which the linker cannot bind elsewhere."""
        for symbol in self.at(address):
            if symbol.binding == elf_records.STB_LOCAL or symbol.other & 3:
                return quoted(symbol.name)
        return self._labels.setdefault(address, f".L{address:x}")

    def near(self, address: int) -> tuple[str, int] | None:
        """A name and an offset for any address in or just past an exported section."""
        section = next((s for s in self._sections if s.holds(address)), None) or next(
            (s for s in self._sections if s.address + s.size == address), None
        )
        if section is None:
            return None
        index = bisect_right(self._starts, address) - 1
        anchor = max(section.address, self._starts[index]) if index >= 0 else section.address
        if not section.holds(anchor):
            anchor = section.address
        return self.label(anchor), address - anchor

    def definitions(self, address: int, raw_descriptors: set[str]) -> Iterator[str]:
        for symbol in self.at(address):
            name, visibility = quoted(symbol.name), _VISIBILITIES[symbol.other & 3]
            if symbol.binding != elf_records.STB_LOCAL:
                yield f"{'.weak' if symbol.binding == elf_records.STB_WEAK else '.globl'} {name}"
            # .amdhsa_kernel gives its symbol the kernel's visibility, and then protects the kernel.
            implied = (
                self._descriptor_visibility.get(f"{symbol.name}.kd") == 0
                and symbol.name not in raw_descriptors
            )
            if visibility and not (implied and symbol.other & 3 == _PROTECTED):
                yield f"{visibility} {name}"
            if symbol.type in _TYPES:
                yield f".type {name}, {_TYPES[symbol.type]}"
            if symbol.size and symbol.type != elf_records.STT_FUNC:
                yield f".size {name}, {symbol.size}"
            yield f"{name}:"
        if address in self._labels:
            yield f"{self._labels[address]}:"
