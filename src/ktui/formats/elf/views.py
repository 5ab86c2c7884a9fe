"""An ELF file's own structure as a tree and tables, in readelf's words."""

from collections.abc import Mapping, Sequence

from ktui.formats.elf.reader import Elf
from ktui.formats.elf.records import PT_LOAD, SHF_ALLOC, SHN_ABS, SHN_UNDEF, Symbol
from ktui.model.binary import Field, Row, Table

_MACHINES = {
    3: "i386",
    21: "PowerPC64",
    40: "ARM",
    62: "x86-64",
    183: "AArch64",
    190: "CUDA",
    224: "AMDGPU",
    243: "RISC-V",
}
_OS_ABIS = {0: "System V", 3: "GNU", 51: "CUDA", 64: "AMDGPU HSA", 65: "AMDGPU PAL", 66: "AMDGPU Mesa"}
_FILE_TYPES = {0: "NONE", 1: "REL (relocatable)", 2: "EXEC (executable)", 3: "DYN (shared object)", 4: "CORE"}
_SEGMENT_TYPES = dict(enumerate(("NULL", "LOAD", "DYNAMIC", "INTERP", "NOTE", "SHLIB", "PHDR", "TLS")))
_SEGMENT_TYPES |= dict(enumerate(("GNU_EH_FRAME", "GNU_STACK", "GNU_RELRO", "GNU_PROPERTY"), 0x6474E550))
_SECTION_TYPES = dict(enumerate(("NULL", "PROGBITS", "SYMTAB", "STRTAB", "RELA", "HASH", "DYNAMIC", "NOTE")))
_SECTION_TYPES |= dict(enumerate(("NOBITS", "REL", "SHLIB", "DYNSYM"), 8))
_SECTION_TYPES |= dict(
    enumerate(("INIT_ARRAY", "FINI_ARRAY", "PREINIT_ARRAY", "GROUP", "SYMTAB_SHNDX", "RELR"), 14)
)
_SECTION_TYPES |= {0x6FFFFFF6: "GNU_HASH", 0x6FFFFFFD: "VERDEF", 0x6FFFFFFE: "VERNEED", 0x6FFFFFFF: "VERSYM"}
_SECTION_FLAGS = "WAX MSILOGTC"
_SYMBOL_TYPES = dict(enumerate(("NOTYPE", "OBJECT", "FUNC", "SECTION", "FILE", "COMMON", "TLS"))) | {
    10: "IFUNC"
}
_BINDINGS = {0: "LOCAL", 1: "GLOBAL", 2: "WEAK", 10: "UNIQUE"}
_VISIBILITIES = ("DEFAULT", "INTERNAL", "HIDDEN", "PROTECTED")
_MAPPED_SECTIONS = 4096


def machine_name(elf: Elf) -> str:
    return _MACHINES.get(elf.header["machine"], f"machine {elf.header['machine']}")


def header_tree(elf: Elf, identity: Sequence[Field] = ()) -> list[Field]:
    """`identity` is the vendor's reading of the flags."""

    def field(title: str, key: str, names: Mapping[int, str] | None = None, form: str = "d") -> list[Field]:
        if key not in elf.places:
            return []
        value = elf.header[key]
        if names and value in names:
            return [Field(title, names[value], *elf.places[key], note=str(value))]
        return [Field(title, format(value, form), *elf.places[key])]

    def table(title: str, prefix: str, *more: Field) -> Field:
        size = elf.header[f"{prefix}num"] * elf.header[f"{prefix}entsize"]
        parts = field("Offset", f"{prefix}off", form="#x") + field("Entry size", f"{prefix}entsize")
        parts += [*field("Count", f"{prefix}num"), *more]
        return Field(title, "", elf.header[f"{prefix}off"], size, children=tuple(parts))

    # NVIDIA reuses the number of AMD's PAL.
    os_abis = _OS_ABIS | ({65: "CUDA"} if machine_name(elf) == "CUDA" else {})
    identification = (
        Field("Magic", elf.blob.read(0, 4).hex(" "), 0, 4),
        *field("Class", "class", {1: "ELF32", 2: "ELF64"}),
        *field("Byte order", "data", {1: "little-endian", 2: "big-endian"}),
        *field("Version", "ident_version"),
        *field("OS/ABI", "os_abi", os_abis),
        *field("ABI version", "abi_version"),
    )
    return [
        *([Field("Target", "", *elf.places["flags"], children=tuple(identity))] if identity else ()),
        Field("Identification", "", 0, 16, children=identification),
        *field("Type", "type", _FILE_TYPES),
        *field("Architecture", "machine", _MACHINES),
        *field("Version", "version"),
        *field("Entry point", "entry", form="#x"),
        *field("Flags", "flags", form="#x"),
        *field("Header size", "ehsize"),
        table("Program headers", "ph"),
        table("Section headers", "sh", *field("Names in section", "shstrndx")),
    ]


def segment_table(elf: Elf) -> Table:
    mapped = [section for section in elf.sections if section.flags & SHF_ALLOC][:_MAPPED_SECTIONS]
    rows = []
    for number, s in enumerate(elf.segments):
        inside = (
            [x.name for x in mapped if s.address <= x.address < s.address + s.memory_size]
            if number < 256
            else []
        )
        flags = "".join(letter if s.flags & bit else "-" for letter, bit in (("R", 4), ("W", 2), ("X", 1)))
        kind = _SEGMENT_TYPES.get(s.type, f"{s.type:#x}")
        names = " ".join(inside) if s.address or s.type != PT_LOAD or not s.offset else ""
        cells = (number, kind, flags, s.offset, s.address, s.size, s.memory_size, s.align, names)
        rows.append(Row(cells, s.offset, s.size))
    columns = ("#", "Type", "Flags", "Offset", "Address", "Size", "In memory", "Align", "Sections")
    return Table(columns, rows, ("Offset", "Address", "Align"))


def section_table(elf: Elf) -> Table:
    rows = []
    for s in elf.sections:
        flags = "".join(letter for bit, letter in enumerate(_SECTION_FLAGS) if s.flags >> bit & 1).replace(
            " ", ""
        )
        name = f"{s.name} (inferred)" if elf.inferred and s.name else s.name
        kind = _SECTION_TYPES.get(s.type, f"{s.type:#x}")
        cells = (s.number, name, kind, flags, s.offset, s.address, s.size, s.align, s.link, s.info)
        rows.append(Row(cells, s.offset, s.file_size))
    columns = ("#", "Name", "Type", "Flags", "Offset", "Address", "Size", "Align", "Link", "Info")
    return Table(columns, rows, ("Offset", "Address"))


def symbol_table(elf: Elf, readable: Mapping[str, str]) -> Table:
    """A symbol's bytes are what it names, or its own entry if the file holds no such thing."""
    entry_size = 24 if elf.wide else 16
    rows = []
    for s in elf.symbols:
        if not s.number:
            continue
        table, offset = elf.sections[s.table], elf.offset_of(s)
        place = (
            (table.offset + s.number * entry_size, entry_size) if offset is None else (offset, s.size or 4)
        )
        cells = (
            readable.get(s.name, s.name) or _home(elf, s),
            s.value,
            s.size,
            _SYMBOL_TYPES.get(s.type, str(s.type)),
            _home(elf, s),
            _BINDINGS.get(s.binding, str(s.binding)),
            _VISIBILITIES[s.other & 3],
            table.name,
        )
        rows.append(Row(cells, *place))
    return Table(
        ("Name", "Value", "Size", "Type", "Section", "Bind", "Visibility", "Table"), rows, ("Value",)
    )


def _home(elf: Elf, symbol: Symbol) -> str:
    section = elf.section_of(symbol)
    return (
        section.name
        if section
        else {SHN_UNDEF: "UND", SHN_ABS: "ABS"}.get(symbol.section, str(symbol.section))
    )
