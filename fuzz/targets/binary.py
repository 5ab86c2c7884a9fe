"""Code objects and what holds them."""

import struct

import zstandard

from fuzz.target import NOWHERE, Target, files
from ktui.analysis.elf.views import section_table, segment_table, symbol_table
from ktui.model.task import Task
from ktui.vendors.amd.binary.bundles import PLAIN
from ktui.workbench.binary import open_bytes
from ktui.workbench.binary.details import header_fields
from ktui.workbench.binary.structure import Structure
from ktui.workbench.binary.survey import summarise


def binaries() -> list[bytes]:
    (code,) = files("samples/saxpy.co")
    name = b"hipv4-amdgcn-amd-amdhsa--gfx942"
    bundle = (PLAIN + struct.pack("<4Q", 1, 128, len(code), len(name)) + name).ljust(128, b"\0") + code
    packed = zstandard.compress(bundle)
    return [code, bundle, b"CCOB" + struct.pack("<HHQQQ", 3, 1, 32 + len(packed), len(bundle), 0) + packed]


def _binary(data: bytes) -> None:
    file = open_bytes(NOWHERE, data)
    for index in range(len(file.members)):
        subject = file.load(index, Task())
        header_fields(subject), Structure(subject).path(subject.blob.size // 2), subject.problem
        if code := subject.code:
            section_table(code.elf), segment_table(code.elf), symbol_table(code.elf, {})
            for function in code.functions:
                code.descriptor(function), code.metadata(function), summarise(subject, function)


TARGETS = {
    "binary": Target(_binary, binaries),
}
