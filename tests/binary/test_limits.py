"""Small files that would take minutes or gigabytes to read, were it not for a limit."""

import struct

import pytest

from ktui.vendors.amd.binary.bundles import PLAIN
from ktui.vendors.nvidia.binary.attributes import SECTION_LIMIT
from tests.binary.objects import (
    SAXPY,
    compressed_bundle,
    cubin,
    patched,
    section_header,
    subject_of,
    with_metadata,
    with_section,
)

pytestmark = pytest.mark.timeout(120)

WHOLE = SAXPY.read_bytes()


def with_headers(data, more, stated=None):
    """So many sections are counted in the first one's header."""
    elf = subject_of(data).code.elf
    table = data[elf.header["shoff"] :][: 64 * len(elf.sections)] + more
    table = patched(table, 32, struct.pack("<Q", stated or len(table) // 64))
    return patched(patched(data, 40, struct.pack("<Q", len(data))), 60, b"\0\0") + table


def repeated(data, name, times):
    return with_headers(data, data[section_header(data, name) :][:64] * times)


def long_list(key, count):
    return with_metadata(
        b"\x81" + bytes([0xA0 + len(key)]) + key + b"\xdd" + struct.pack(">I", count) + bytes(count)
    )


def symbols_with_one_name():
    symbols = b"".join(struct.pack("<I20x", start) for start in range(50_000))
    return with_section(with_section(WHOLE, ".strtab", b"a" * 200_000), ".symtab", symbols)


def sections_with_one_name():
    headers = b"".join(struct.pack("<I60x", start) for start in range(10_000))
    return with_headers(with_section(WHOLE, ".shstrtab", b"a" * 200_000), headers)


PAST = {
    "500,000": lambda: with_headers(WHOLE, b"", stated=2**40),
    "4 times the file": lambda: repeated(with_section(WHOLE, ".text", bytes(2**20)), ".text", 10_000),
    "4 times their table": symbols_with_one_name,
    "4 times their": sections_with_one_name,
    "65,536": lambda: with_section(WHOLE, ".note", struct.pack("<2I8x", 1, 0) * 70_000),
    "4,000,000": lambda: long_list(b"a", 5_000_000),
    "250,000": lambda: long_list(b"amdhsa.kernels", 300_000),
    "100,000": lambda: compressed_bundle(PLAIN + struct.pack("<Q", 1024) + bytes(24 * 1024)) * 10_000,
    "4 MiB": lambda: with_section(cubin(), ".nv.info", bytes(SECTION_LIMIT + 4)),
}


@pytest.mark.parametrize("limit", PAST)
def test_a_file_past_a_limit_is_refused_in_its_name(limit):
    assert f"limit of {limit}" in subject_of(PAST[limit]()).problem


def test_notes_after_a_long_padding_are_found_and_blank_ones_count():
    note = struct.pack("<3I4s", 4, 0, 7, b"Own")
    padded = subject_of(with_section(WHOLE, ".note", bytes(12 * 2**20) + note + bytes(40))).code.elf
    assert [(found.owner, found.type) for found in padded.notes] == [("Own", 7)]
    blank = with_section(WHOLE, ".note", struct.pack("<8xI", 1) * 70_000)
    assert "limit of 65,536" in subject_of(blank).problem
