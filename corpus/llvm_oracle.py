"""Compares what ktui reads in an AMDGPU code object with what llvm-readelf and llvm-objdump print."""

import json
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from ktui.formats.elf.views import section_table, segment_table
from ktui.model.binary import Instruction, Listing
from ktui.vendors.amd.binary.code_object import AmdCodeObject
from ktui.vendors.amd.binary.listing import REPAIRED
from ktui.vendors.amd.binary.metadata import yaml_lines

_INSTRUCTION = re.compile(r"^\t(.*?) *// ([0-9A-F]{12}):", re.MULTILINE)
_REAL_REGISTER = re.compile(r"(?<![\w.])(v\d+|v\[\d+:\d+\])(?:\.[lh])?(?: /\*(v[\d\[\]:]+)(?:\.[lh])?\*/)?")
_DESCRIPTOR = re.compile(r"^\.amdhsa_kernel (\S+)\n(.*?)^\.end_amdhsa_kernel", re.MULTILINE | re.DOTALL)
_STATED = {
    "vgprs": ".vgpr_count",
    "sgprs": ".sgpr_count",
    "agprs": ".agpr_count",
    "lds_bytes": ".group_segment_fixed_size",
    "scratch_bytes": ".private_segment_fixed_size",
    "kernarg_bytes": ".kernarg_segment_size",
    "vgpr_spills": ".vgpr_spill_count",
    "sgpr_spills": ".sgpr_spill_count",
}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
    """Knows LLVM's tag for text."""


_Loader.add_constructor("!str", lambda loader, node: loader.construct_scalar(node))


def disagreements(tools: Path, path: Path, subject: AmdCodeObject, listings: Sequence[Listing]) -> list[str]:
    """`tools` is LLVM's folder of programs."""

    def run(program: str, *arguments: str) -> str:
        return subprocess.run(
            [tools / program, *arguments, path], capture_output=True, text=True, check=True
        ).stdout

    (described,) = json.loads(run("llvm-readelf", "--elf-output-style=JSON", "-hSlsn", "--dyn-syms"))
    wave_size = subject.wave_size(subject.functions[0])
    printed = run("llvm-objdump", "-d", "-z", f"--mattr=+wavefrontsize{wave_size}")
    if subject.descriptors:
        names = [f"{name}.kd" for name in subject.descriptors]
        printed += run("llvm-objdump", "-j", ".rodata", f"--disassemble-symbols={','.join(names[:200])}")
    return [
        *_structure(subject, described),
        *_metadata(subject, described),
        *_descriptors(subject, printed),
        *_code(listings, printed, {symbol.name: symbol.value for symbol in subject.elf.defined}),
    ]


def _differ(what: str, ours: object, theirs: object) -> list[str]:
    return [] if ours == theirs else [f"{what}: ktui has {str(ours)[:200]}, LLVM {str(theirs)[:200]}"]


def _structure(subject: AmdCodeObject, described: dict) -> Iterator[str]:
    elf, header = subject.elf, described["ElfHeader"]
    flags = {flag["Name"].removeprefix("EF_AMDGPU_") for flag in header["Flags"]["Flags"]}
    ours = {f"MACH_AMDGCN_{subject.processor.name.upper().replace('-', '_')}"}
    modes = {"XNACK": subject.target_id.xnack, "SRAMECC": subject.target_id.sramecc}
    ours |= {f"FEATURE_{name}_{mode.upper()}_V4" for name, mode in modes.items() if mode != "unsupported"}
    yield from _differ("flags", ours, {flag for flag in flags if not flag.startswith("GENERIC")})
    yield from _differ("code object version", subject.version, header["Ident"]["ABIVersion"] + 2)
    for row, entry in zip(section_table(elf).rows, described["Sections"], strict=True):
        s = entry["Section"]
        theirs = (s["Name"]["Name"], s["Type"]["Name"][4:], s["Offset"], s["Address"], s["Size"])
        yield from _differ("section", (*row.cells[1:3], *row.cells[4:7]), theirs)
    for row, entry in zip(segment_table(elf).rows, described["ProgramHeaders"], strict=True):
        s = entry["ProgramHeader"]
        theirs = (s["Type"]["Name"][3:], s["Offset"], s["VirtualAddress"], s["FileSize"], s["MemSize"])
        yield from _differ("segment", (row.cells[1], *row.cells[3:7]), theirs)
    symbols = [entry["Symbol"] for entry in described["Symbols"] + described["DynamicSymbols"]]
    theirs = [
        (s["Name"]["Name"], s["Value"], s["Size"], s["Type"]["Value"], s["Binding"]["Value"]) for s in symbols
    ]
    yield from _differ("symbols", sorted(symbol[:5] for symbol in elf.symbols), sorted(theirs))


def _metadata(subject: AmdCodeObject, described: dict) -> Iterator[str]:
    notes = [note for entry in described["NoteSections"] for note in entry["NoteSection"]["Notes"]]
    documents = [yaml.load(note["AMDGPU Metadata"], _Loader) for note in notes if "AMDGPU Metadata" in note]
    ours = [
        yaml.load("\n".join(line.text for line in yaml_lines(note.tree())), _Loader) for note in subject.notes
    ]
    yield from _differ("metadata", ours, documents)
    stated = {
        kernel[".symbol"][:-3]: kernel for document in documents for kernel in document["amdhsa.kernels"]
    }
    yield from _differ("kernels", {kernel.name for kernel in subject.kernels}, set(stated))
    for kernel in subject.kernels:
        for field, key in _STATED.items():
            if key in stated.get(kernel.name, ()):
                yield from _differ(
                    f"{kernel.name} {key}", getattr(kernel.usage, field), stated[kernel.name][key]
                )


def _descriptors(subject: AmdCodeObject, printed: str) -> Iterator[str]:
    for name, body in _DESCRIPTOR.findall(printed):
        descriptor = subject.descriptors[name]
        # llvm-objdump counts every allocated SGPR, which its own assembler refuses.
        ours = descriptor.directives() | {"next_free_sgpr": descriptor.sgprs}
        for directive, value in re.findall(r"^\t\.amdhsa_(\w+) (\d+)$", body, re.MULTILINE):
            if not directive.startswith("reserve_") and ours.get(directive, 0) is not None:
                yield from _differ(f"{name} {directive}", ours.get(directive, 0), int(value))


def _code(listings: Sequence[Listing], printed: str, symbols: dict[str, int]) -> Iterator[str]:
    theirs = {int(address, 16): text for text, address in _INSTRUCTION.findall(printed)}
    for listing in listings:
        in_step = True
        for found in listing.instructions:
            text = theirs.get(found.address)
            # After an instruction that it misreads, llvm-objdump may take a while to find its step.
            in_step = REPAIRED not in found.note and (in_step or text is not None)
            if not in_step or (text == found.text and not found.note):
                continue
            if found.kind == "data":
                if found.text.startswith(".long"):
                    yield from _differ(f"undecoded at {found.address:#x}", ".long", (text or "")[:5])
            else:
                yield from _instruction(found, text or "", listing, symbols)


def _instruction(found: Instruction, text: str, listing: Listing, symbols: dict[str, int]) -> Iterator[str]:
    registers = _REAL_REGISTER.findall(text)
    # llvm-objdump stops naming the real registers at each branch.
    if "/*v" in text:
        real = ", ".join(real or written for written, real in registers)
        yield from _differ(f"registers at {found.address:#x}", found.note.partition(";")[0], real)
    text = " ".join(re.sub(r" /\*v.*?\*/", "", text).split())
    lead, _, last = text.rpartition(" ")
    if found.target is not None and found.kind == "branch" and last.isdigit():
        words = (int(last) ^ 0x8000) - 0x8000
        text = f"{lead} {listing.labels.get(found.address + 4 + 4 * words)}"
    elif found.kind == "branch" and last in symbols:
        text = f"{lead} {listing.labels.get(symbols[last])}"
    yield from _differ(f"instruction at {found.address:#x}", found.text, text)
