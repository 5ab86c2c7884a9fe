"""The parts of an ELF file, and the constants that tell them apart."""

from typing import NamedTuple

MAGIC = b"\x7fELF"

ET_REL = 1
PT_LOAD, PT_DYNAMIC, PT_NOTE = 1, 2, 4
PF_X, PF_W = 1, 2
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 1, 2, 3, 4, 7, 8, 11
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_TLS, SHF_COMPRESSED = 1, 2, 4, 0x400, 0x800
STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_SECTION = 0, 1, 2, 3
STB_LOCAL, STB_WEAK = 0, 2
SHN_UNDEF, SHN_ABS = 0, 0xFFF1


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    size: int
    memory_size: int
    align: int


class Section(NamedTuple):
    number: int
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int = 0
    info: int = 0
    align: int = 0
    entry_size: int = 0

    @property
    def file_size(self) -> int:
        return 0 if self.type in (0, SHT_NOBITS) else self.size

    @property
    def is_code(self) -> bool:
        return self.type == SHT_PROGBITS and bool(self.flags & SHF_EXECINSTR)

    def holds(self, address: int) -> bool:
        return self.address <= address < self.address + self.size


class Symbol(NamedTuple):
    name: str
    value: int
    size: int
    type: int
    binding: int
    other: int
    section: int
    table: int
    """The section that lists it."""
    number: int
    """Its place in that table."""


class Note(NamedTuple):
    owner: str
    type: int
    offset: int
    """Of its content."""
    size: int


class Relocation(NamedTuple):
    address: int
    type: int
    symbol: str
    addend: int


class Unapplied(NamedTuple):
    """A relocation of an object that is not linked yet."""

    address: int
    type: int
    symbol: Symbol
    addend: int
