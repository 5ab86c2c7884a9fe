"""One AMDGPU code object: its kernels, each with code, a descriptor and metadata."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

from ktui.formats.elf import Elf, Section, Symbol
from ktui.formats.elf import records as elf_records
from ktui.hosts.host import Host
from ktui.model.binary import Field, Function, Listing, Metadata, Usage
from ktui.model.errors import InputError
from ktui.model.occupancy import Residency
from ktui.model.task import Task
from ktui.vendors.amd.binary import descriptor as descriptors
from ktui.vendors.amd.binary.descriptor import Descriptor
from ktui.vendors.amd.binary.lds_use import touches_lds
from ktui.vendors.amd.binary.listing import ListingBuilder, is_padding
from ktui.vendors.amd.binary.metadata import KernelEntry, MetadataNote, read_metadata
from ktui.vendors.amd.llvm.disassembler import Decoded, decode
from ktui.vendors.amd.occupancy import residency
from ktui.vendors.amd.processors import KNOWN_RANGE, Processor, TargetId
from ktui.vendors.features.binary import CodeObject

EM_AMDGPU = 224
FUNCTION_LIMIT = 64 * 2**20
KERNEL_ALIGNMENT = 256

_DYNAMIC_ARGUMENT = re.compile(rb"hidden_dynamic_lds_size|dynamic_shared_pointer")
_OS_ABI_HSA = 64
_VERSIONS = range(3, 7)


class AmdCodeObject(CodeObject):
    terms: ClassVar = {
        "vgprs": "VGPRs",
        "agprs": "AGPRs",
        "sgprs": "SGPRs",
        "lds_bytes": "LDS",
        "scratch_bytes": "scratch",
        "vgpr_spills": "VGPR spills",
        "sgpr_spills": "SGPR spills",
        "kernarg_bytes": "kernargs",
    }

    exportable = True
    lists_in_part = True

    def __init__(self, elf: Elf) -> None:
        is_hsa = elf.header["os_abi"] == _OS_ABI_HSA
        self.version = elf.header["abi_version"] + 2 if is_hsa else 3
        self.target_id = TargetId.from_flags(elf.header["flags"], self.version)
        super().__init__(elf, str(self.target_id))
        self._builders: dict[Section | None, ListingBuilder] = {}
        if self.target_id.processor is None and "flags" in elf.places:
            self.unsupported = (
                f"unknown target: machine {self.target_id.machine:#04x} in the flags at offset "
                f"{elf.places['flags'][0]:#x} is none of {KNOWN_RANGE}"
            )
        elif self.version not in _VERSIONS:
            self.unsupported = f"unknown code object version {self.version} at offset 0x8: ktui reads 3 to 6"

    @property
    def processor(self) -> Processor:
        if self.target_id.processor is None:
            raise InputError(f"Cannot read the code of an {self.unsupported or 'unknown target'}.")
        return self.target_id.processor

    @cached_property
    def notes(self) -> list[MetadataNote]:
        return read_metadata(self.elf)

    @cached_property
    def entries(self) -> dict[str, tuple[MetadataNote, KernelEntry]]:
        """Each kernel's metadata, by its name."""
        return {entry.name: (note, entry) for note in self.notes for entry in note.kernels}

    @cached_property
    def descriptors(self) -> dict[str, Descriptor]:
        """By the name of the kernel."""
        if self.target_id.processor is None:
            return {}
        found = {}
        for symbol in self.elf.defined:
            if symbol.name.endswith(".kd") and (offset := self.elf.offset_of(symbol)) is not None:
                data = self.elf.blob.read(offset, descriptors.SIZE)
                if len(data) == descriptors.SIZE:
                    found[symbol.name[:-3]] = Descriptor(data, self.processor, symbol.value, offset)
        return found or (dict(self._unnamed_descriptors()) if self.elf.inferred else {})

    @cached_property
    def functions(self) -> Sequence[Function]:
        starts: dict[int, dict[int, tuple[str, int]]] = {s.number: {} for s in self.code_sections}
        for symbol in self.elf.defined:
            if symbol.section in starts and self._starts_function(symbol):
                earlier = starts[symbol.section].get(symbol.value)
                if not (earlier and self._is_kernel(earlier[0])):
                    starts[symbol.section][symbol.value] = (symbol.name, symbol.size)
        self._add_entry_points(starts)
        found = [f for section in self.code_sections for f in self._divide(section, starts[section.number])]
        names = {function.name for function in found}
        # What the metadata says of a kernel can be shown even if its code is lost.
        lost = [name for name in self.entries | self.descriptors if name not in names]
        return [*found, *(Function(name, 0, 0, 0, self._usage(name)) for name in lost)]

    @cached_property
    def code_sections(self) -> list[Section]:
        return [section for section in self.elf.sections if section.is_code and section.size]

    def wave_size(self, function: Function) -> int:
        """Code that is no kernel is taken to match the first kernel."""
        descriptor = self.descriptors.get(function.name) or next(iter(self.descriptors.values()), None)
        return descriptor.wave_size if descriptor else self.processor.wave_size

    def disassemble(self, host: Host, functions: Sequence[Function], task: Task) -> list[Listing]:
        if large := next((function for function in functions if function.size > FUNCTION_LIMIT), None):
            raise InputError(f"{large.name} has more code than the limit of {FUNCTION_LIMIT >> 20} MiB.")
        pieces = [(self.code(function), self.wave_size(function)) for function in functions]
        decoded = decode(host, self.processor, pieces, task)
        return [self.listing(function, result) for function, result in zip(functions, decoded, strict=True)]

    def listing(self, function: Function, decoded: Decoded) -> Listing:
        listing = self._builder(function).build(function, self.code(function), decoded)
        return listing if self.elf.linked else self.with_relocations(listing)

    def identity(self) -> Sequence[Field]:
        if "flags" not in self.elf.places:
            return ()
        flags_at, target = self.elf.places["flags"][0], self.target_id
        generic = self.elf.header["flags"] >> 24
        return (
            Field("Machine", str(target).partition(":")[0], flags_at, 1, f"{target.machine:#04x}"),
            Field("XNACK", target.xnack, flags_at + 1, 1),
            Field("SRAMECC", target.sramecc, flags_at + 1, 1),
            *([Field("Generic version", str(generic), flags_at + 3, 1)] if generic else ()),
            Field("Code object version", str(self.version), *self.elf.places["abi_version"]),
            Field("Target id", f"amdgcn-amd-amdhsa--{target}", flags_at, 4),
        )

    def descriptor(self, function: Function) -> Sequence[Field]:
        return self.descriptors[function.name].fields() if function.name in self.descriptors else ()

    def metadata(self, function: Function) -> Metadata | None:
        note, entry = self.entries.get(function.name, (None, None))
        return note.view(entry) if note and entry else None

    def landmarks(self) -> Sequence[tuple[Function, Field]]:
        found = []
        for kernel in self.kernels:
            if descriptor := self.descriptors.get(kernel.name):
                found.append((kernel, Field("descriptor", "", descriptor.offset, descriptors.SIZE)))
            if kernel.name in self.entries:
                entry = self.entries[kernel.name][1]
                found.append((kernel, Field("metadata", "", entry.offset, entry.size)))
        return found

    def occupancy(self, function: Function, threads: int, shared_bytes: int) -> Residency | None:
        descriptor = self.descriptors.get(function.name)
        # The hardware goes by the descriptor, whatever the metadata says.
        return self.occupancy_with(function, threads, shared_bytes, descriptor.vgprs) if descriptor else None

    def occupancy_with(
        self, function: Function, threads: int, shared_bytes: int, registers: int
    ) -> Residency | None:
        descriptor = self.descriptors.get(function.name)
        if descriptor is None or function.usage is None:
            return None
        return residency(
            self.processor,
            threads,
            registers,
            max(shared_bytes, descriptor["GROUP_SEGMENT_FIXED_SIZE"]),
            sgprs=max(function.usage.sgprs or 0, (descriptor.sgprs or 0) - 7),
            wave_size=descriptor.wave_size,
            paired=bool(descriptor["WGP_MODE"]),
        )

    def has_dynamic_shared(self, function: Function) -> bool:
        if function.name in self.entries:
            note, entry = self.entries[function.name]
            if _DYNAMIC_ARGUMENT.search(
                note.data, entry.offset - note.offset, entry.offset - note.offset + entry.size
            ):
                return True
        has_none = function.usage and function.usage.lds_bytes == 0 and self.target_id.processor
        return bool(
            has_none and function.size <= FUNCTION_LIMIT and touches_lds(self.code(function), self.processor)
        )

    def preloads_arguments(self, function: Function) -> bool:
        """Whether it has the second entry that CDNA needs for that."""
        descriptor = self.descriptors.get(function.name) if self.processor.major == 9 else None
        return bool(descriptor and descriptor.directives().get("user_sgpr_kernarg_preload_length"))

    def as_source(self, listing: Listing) -> str:
        name, labels = listing.function.name, listing.labels
        lines = [
            f'"{labels[found.address]}": {found.text}' if found.address in labels else found.text
            for found in listing.instructions
        ]
        lines += [f'.amdgcn_target "amdgcn-amd-amdhsa--{self.target}"', f'.type "{name}", @function']
        if descriptor := self.descriptors.get(name):
            lines += [
                f'.amdhsa_kernel "{name}"',
                *(f".amdhsa_{n} {v}" for n, v in descriptor.directives().items()),
            ]
        if metadata := self.metadata(listing.function):
            lines += [".amdgpu_metadata", *(line.text for line in metadata.yaml), ".end_amdgpu_metadata"]
        return "\n".join(lines)

    def _builder(self, function: Function) -> ListingBuilder:
        """Until it is linked, each section has addresses of its own."""
        home = None if self.elf.linked else self.elf.section_holding(function.offset)
        if home not in self._builders:
            functions, symbols = self.functions, self.elf.defined
            if home:
                functions = [f for f in functions if 0 <= f.offset - home.offset < home.size]
                symbols = [symbol for symbol in symbols if symbol.section == home.number]
            self._builders[home] = ListingBuilder(self.elf, self.processor, functions, symbols)
        return self._builders[home]

    def _is_kernel(self, name: str) -> bool:
        return name in self.descriptors or name in self.entries

    def _starts_function(self, symbol: Symbol) -> bool:
        is_function = symbol.type == elf_records.STT_FUNC or self._is_kernel(symbol.name)
        return is_function and self.elf.sections[symbol.section].holds(symbol.value)

    def _add_entry_points(self, starts: dict[int, dict[int, tuple[str, int]]]) -> None:
        """Until it is linked, a descriptor does not point at its code."""
        if not self.elf.linked:
            return
        for name, descriptor in self.descriptors.items():
            section = self.elf.section_at(descriptor.entry)
            if section is None or not section.is_code:
                message = f"the descriptor of {name} points at {descriptor.entry:#x}, where there is no code"
                self.elf.report(descriptor.offset + descriptors.ENTRY.start, message)
                continue
            earlier, size = starts[section.number].get(descriptor.entry, ("", 0))
            if not self._is_kernel(earlier):
                starts[section.number][descriptor.entry] = (name, size)

    def _divide(self, section: Section, starts: dict[int, tuple[str, int]]) -> Iterator[Function]:
        """Hand-written kernels mostly state no size, so each runs to the next."""
        addresses = sorted({section.address, *starts})
        for address, end in zip(addresses, [*addresses[1:], section.address + section.size], strict=True):
            name, size = starts.get(address, (section.name, 0))
            offset = section.offset + address - section.address
            room = self.elf.blob.available(offset, end - address)
            if not (
                0 < size <= room
                and room - size < 65536
                and is_padding(self.elf.blob.read(offset + size, room - size))
            ):
                size = room
            yield Function(name, address, offset, size, self._usage(name) if self._is_kernel(name) else None)

    def _unnamed_descriptors(self) -> Iterator[tuple[str, Descriptor]]:
        """A file that is cut short has lost its symbols, but descriptors can be told by where they point."""
        data_section = self.elf.section(".rodata")
        if data_section is None:
            return
        data, found = self.elf.content(data_section), []
        for start in range(0, len(data) - descriptors.SIZE + 1, descriptors.SIZE):
            raw = data[start : start + descriptors.SIZE]
            if not any(raw[12:16] + raw[24:44]) and any(raw[48:56]):
                candidate = Descriptor(
                    raw, self.processor, data_section.address + start, data_section.offset + start
                )
                if candidate.entry % KERNEL_ALIGNMENT == 0 and any(
                    s.holds(candidate.entry) for s in self.code_sections
                ):
                    found.append(candidate)
        names = (
            list(self.entries) if len(self.entries) == len(found) else [f"kernel_{d.entry:x}" for d in found]
        )
        yield from zip(names, found, strict=True)

    def _usage(self, name: str) -> Usage:
        entry = self.entries[name][1] if name in self.entries else KernelEntry({}, 0, 0)
        descriptor = self.descriptors.get(name)

        def stated(key: str, allocated: int | None) -> int | None:
            return allocated if (value := entry.number(key)) is None else value

        required = entry.values.get(".reqd_workgroup_size")
        threads = entry.number(".max_flat_workgroup_size")
        if (
            isinstance(required, list)
            and len(required) == 3
            and all(type(n) is int and n > 0 for n in required)
        ):
            threads = required[0] * required[1] * required[2]
        return Usage(
            vgprs=stated(".vgpr_count", descriptor.vgprs if descriptor else None),
            agprs=entry.number(".agpr_count"),
            sgprs=stated(".sgpr_count", descriptor.sgprs if descriptor else None),
            lds_bytes=stated(
                ".group_segment_fixed_size", descriptor["GROUP_SEGMENT_FIXED_SIZE"] if descriptor else None
            ),
            scratch_bytes=stated(
                ".private_segment_fixed_size",
                descriptor["PRIVATE_SEGMENT_FIXED_SIZE"] if descriptor else None,
            ),
            vgpr_spills=entry.number(".vgpr_spill_count"),
            sgpr_spills=entry.number(".sgpr_spill_count"),
            kernarg_bytes=stated(
                ".kernarg_segment_size", descriptor["KERNARG_SIZE"] or None if descriptor else None
            ),
            threads=threads or None,
            wave_size=descriptor.wave_size if descriptor else entry.number(".wavefront_size"),
        )
