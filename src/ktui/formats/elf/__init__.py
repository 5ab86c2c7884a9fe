"""ELF files, damaged ones too."""

from ktui.formats.elf.reader import Elf
from ktui.formats.elf.records import MAGIC, Note, Relocation, Section, Segment, Symbol

__all__ = ["MAGIC", "Elf", "Note", "Relocation", "Section", "Segment", "Symbol"]
