"""What each byte of an object belongs to."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from ktui.formats.elf import Section, Symbol
from ktui.formats.elf import records as elf_records
from ktui.formats.elf.views import header_tree
from ktui.model.binary import Field, Function, Row, TextLine
from ktui.workbench.binary.files import BinaryObject

UNOWNED = "muted"
_NAME_BYTES = 256
_SECTION_ROLES = {
    elf_records.SHT_NOTE: "series-4",
    elf_records.SHT_SYMTAB: "series-6",
    elf_records.SHT_DYNSYM: "series-6",
    elf_records.SHT_STRTAB: "series-5",
}


class Region(NamedTuple):
    start: int
    end: int
    name: str
    role: str
    """Its colour."""
    function: Function | None = None
    section: Section | None = None


class _Layer:
    """Regions that do not overlap, unless the file is damaged."""

    def __init__(self, regions: Sequence[Region]) -> None:
        self._regions = sorted(
            (region for region in regions if region.end > region.start), key=lambda r: r[:2]
        )
        self._starts = [region.start for region in self._regions]

    def at(self, offset: int) -> Region | None:
        index = bisect_right(self._starts, offset) - 1
        return self._regions[index] if index >= 0 and offset < self._regions[index].end else None


class Structure:
    def __init__(self, subject: BinaryObject) -> None:
        self._subject = subject
        code = subject.code
        outer: list[Region] = []
        inner: list[Region] = []
        for bundle in subject.bundles:
            name = bundle.name.lower()
            (inner if code else outer).append(
                Region(bundle.offset, bundle.offset + bundle.size, name, "series-0")
            )
        members = [
            Region(
                member.offset,
                member.offset + member.size,
                f"object for {member.label}",
                f"series-{1 + n % 6}",
            )
            for n, member in enumerate(subject.file.members[:-1] if subject.is_container else ())
            if not member.compressed
        ]
        if code:
            header = code.elf.header
            outer.append(Region(0, 64 if code.elf.wide else 52, "ELF header", "series-0"))
            for prefix, name in (("ph", "program header"), ("sh", "section header")):
                start, size = header[f"{prefix}off"], header[f"{prefix}num"] * header[f"{prefix}entsize"]
                if start:
                    outer.append(Region(start, start + size, name, "series-7"))
            outer += [
                Region(s.offset, s.offset + s.file_size, s.name, _role(s), section=s)
                for s in code.elf.sections
            ]
            inner += [Region(f.offset, f.offset + f.size, "code", "series-2", f) for f in code.functions]
            inner += [
                Region(
                    f.offset,
                    f.offset + f.size,
                    f.name,
                    "series-3" if f.name == "descriptor" else "series-4",
                    kernel,
                )
                for kernel, f in code.landmarks()
            ]
        self._layers = (_Layer(outer), _Layer(inner), _Layer(members))

    def regions(self, offset: int) -> list[Region]:
        """The outermost first."""
        return [region for layer in self._layers if (region := layer.at(offset))]

    def role(self, offset: int) -> str:
        if not (self._subject.code or self._subject.bundles):
            return ""
        regions = self.regions(offset)
        return regions[-1].role if regions else UNOWNED

    def path(self, offset: int) -> list[str]:
        """The names of all that holds a byte, the outermost first, down to a function or a field."""
        regions = self.regions(offset)
        if not regions:
            return ["padding" if self._subject.code or self._subject.bundles else "data"]
        names = [region.function.name if region.function else region.name for region in regions]
        return names + self._inside(regions[-1], offset)

    def _inside(self, region: Region, offset: int) -> list[str]:
        code = self._subject.code
        if code is None:
            return []
        elf = code.elf
        if region.function and region.name == "descriptor":
            return ["descriptor", *_field_path(code.descriptor(region.function), offset)]
        if region.function and region.name == "metadata" and (metadata := code.metadata(region.function)):
            rows = [f"argument {row.cells[0]}" for row in metadata.arguments.rows if _holds(row, offset)]
            lines = [line.text.strip(" -") for line in metadata.yaml if _holds(line, offset)]
            return ["metadata", *rows, *lines[-1:]]
        if region.section:
            return self._inside_section(region.section, offset - region.start)
        if region.name == "ELF header":
            fields = [
                leaf for field in header_tree(elf, code.identity()) for leaf in field.children or [field]
            ]
            return _field_path(fields, offset)
        if region.name == "section header" and not elf.inferred:
            number = (offset - region.start) // elf.header["shentsize"]
            return [f"{number} {section.name}" for section in elf.sections[number : number + 1]]
        return (
            [str((offset - region.start) // elf.header["phentsize"])]
            if region.name == "program header"
            else []
        )

    def _inside_section(self, section: Section, position: int) -> list[str]:
        assert self._subject.code
        elf = self._subject.code.elf
        if section.type in (elf_records.SHT_SYMTAB, elf_records.SHT_DYNSYM):
            number = position // (24 if elf.wide else 16)
            names = (s.name for s in elf.symbols if s.number == number and s.table == section.number)
            return [f"symbol {number}", *filter(None, [next(names, "")])]
        if section.type == elf_records.SHT_STRTAB:
            before = elf.blob.read(
                section.offset + max(0, position - _NAME_BYTES), min(position, _NAME_BYTES)
            )
            after = elf.blob.read(section.offset + position, _NAME_BYTES)
            return [repr((before.rpartition(b"\0")[2] + after.partition(b"\0")[0]).decode(errors="replace"))]
        address = section.address + position
        index = bisect_right(elf.defined, (section.number, address), key=_place) - 1
        symbol = elf.defined[index] if index >= 0 else None
        inside = symbol and symbol.section == section.number and address < symbol.value + symbol.size
        return [symbol.name] if symbol and inside else []


def _place(symbol: Symbol) -> tuple[int, int]:
    return symbol.section, symbol.value


def _role(section: Section) -> str:
    if section.is_code:
        return UNOWNED
    is_data = section.type == elf_records.SHT_PROGBITS and section.flags & elf_records.SHF_ALLOC
    return "series-1" if is_data else _SECTION_ROLES.get(section.type, "")


def _holds(part: Row | TextLine | Field, offset: int) -> bool:
    return part.offset <= offset < part.offset + part.size


def _field_path(fields: Sequence[Field], offset: int) -> list[str]:
    """A byte of bit fields has several."""
    found = [field for field in fields if _holds(field, offset)]
    if len(found) == 1 and found[0].children:
        return [found[0].name, *_field_path(found[0].children, offset)]
    return [", ".join(f"{field.name} = {field.value}" for field in found)] if found else []
