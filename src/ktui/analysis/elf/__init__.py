"""ELF files, damaged ones too."""

from ktui.analysis.elf.reader import Elf
from ktui.analysis.elf.records import MAGIC, Note, Relocation, Section, Segment, Symbol

__all__ = ["MAGIC", "Elf", "Note", "Relocation", "Section", "Segment", "Symbol"]
