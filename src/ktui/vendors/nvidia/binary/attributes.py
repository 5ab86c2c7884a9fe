"""The records of a cubin's .nv.info sections, named as nvdisasm names them."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from ktui.formats.elf import Elf, Section

SECTION_LIMIT = 4 * 2**20

_NAMES = {
    0x04: "CTAIDZ_USED", 0x05: "MAX_THREADS", 0x0A: "PARAM_CBANK", 0x0F: "EXTERNS", 0x10: "REQNTID",
    0x11: "FRAME_SIZE", 0x12: "MIN_STACK_SIZE", 0x17: "KPARAM_INFO", 0x19: "CBANK_PARAM_SIZE",
    0x1B: "MAXREG_COUNT", 0x1C: "EXIT_INSTR_OFFSETS", 0x1E: "CRS_STACK_SIZE", 0x23: "MAX_STACK_SIZE",
    0x28: "COOP_GROUP_INSTR_OFFSETS", 0x29: "COOP_GROUP_MASK_REGIDS", 0x2F: "REGCOUNT", 0x36: "SW_WAR",
    0x37: "CUDA_API_VERSION", 0x45: "KPARAM_INFO_V2", 0x4C: "NUM_BARRIERS", 0x50: "SPARSE_MMA_MASK",
}  # fmt: skip
_SIZED = 4


class Attribute(NamedTuple):
    name: str
    values: tuple[int, ...]
    offset: int
    size: int


def read_attributes(elf: Elf, section: Section | None) -> Iterator[Attribute]:
    if section is None:
        return
    if elf.blob.available(section.offset, section.file_size) > SECTION_LIMIT:
        elf.report(section.offset, f"{section.name} is larger than the limit of {SECTION_LIMIT >> 20} MiB")
        return
    data, position = elf.content(section), 0
    while position + 4 <= len(data):
        form, code, value = struct.unpack_from("<BBH", data, position)
        size = 4 + value if form == _SIZED else 4
        if position + size > len(data):
            elf.report(section.offset + position, f"an attribute runs past the end of {section.name}")
            return
        values = struct.unpack_from(f"<{value // 4}I", data, position + 4) if form == _SIZED else (value,)
        yield Attribute(_NAMES.get(code, f"attribute {code:#04x}"), values, section.offset + position, size)
        position += size + -size % 4
