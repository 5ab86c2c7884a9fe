import random
import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.targets import TARGETS
from ktui.formats.blob import Blob
from ktui.model.task import Task
from ktui.workbench.binary import export_assembly
from tests.binary.objects import (
    SAXPY,
    assembled,
    compressed_bundle,
    in_a_bundle,
    kernel_source,
    listings_of,
    patched,
    saved,
    section_header,
    subject_of,
    texts_of,
)

WHOLE = SAXPY.read_bytes()
BUNDLE = in_a_bundle(WHOLE)


@given(st.integers(4, len(WHOLE) - 1))
def test_any_cut_is_found_where_it_is(size):
    assert subject_of(WHOLE[:size]).damage[0].offset == size
    TARGETS["binary"].run(WHOLE[:size])


@pytest.mark.parametrize("target", ["gfx942", "gfx1250"])
@given(code=st.binary(min_size=256, max_size=256))
@settings(max_examples=3)
def test_random_code_is_listed_whole_and_round_trips(bench, target, code):
    data = assembled(bench, kernel_source(target, ".byte " + ",".join(map(str, code))))
    (listing,) = listings_of(bench, data)
    assert sum(found.size for found in listing.instructions) == 260
    assert export_assembly(bench, subject_of(data), exact=True).identical


@given(st.binary(max_size=40), st.binary(min_size=1, max_size=2), st.integers(0, 40))
def test_search_is_that_of_bytes(data, needle, start):
    blob = Blob.of(data)
    assert blob.find(needle, start, Task()) == (None if (at := data.find(needle, start)) < 0 else at)
    at = data.rfind(needle, 0, start + len(needle) - 1) if start else -1
    assert blob.find_back(needle, start, Task()) == (None if at < 0 else at)


def test_a_cut_file_shows_what_is_left(ktui, bench, tmp_path):
    size = subject_of(WHOLE).code.kernels[0].offset + 40
    outcome = ktui("binary", saved(tmp_path, WHOLE[:size], "cut.co"), "--json")
    assert outcome.status == 2 and f"cut.co: offset {size:#x}" in outcome.stderr
    assert outcome.json["objects"][0]["kernels"][0]["kernarg_bytes"] == 28
    assert texts_of(bench, WHOLE[:size])[:5] == texts_of(bench, WHOLE)[:5]
    assert ktui("disasm", tmp_path / "cut.co").status == ktui("diff", SAXPY, tmp_path / "cut.co").status == 2


NOTE = subject_of(WHOLE).code.notes[0].offset
TEXT_HEADER = section_header(WHOLE, ".text")
BAD = {
    "empty": (b"", "offset 0x0 (0): the file is empty"),
    "text": (b"hello", "no ELF file"),
    "machine": (patched(WHOLE, 48, b"\xfe"), "unknown target: machine 0xfe"),
    "version": (patched(WHOLE, 8, b"\x00"), "code object version 2"),
    "section": (patched(WHOLE, TEXT_HEADER + 35, b"\x7f"), f"offset {TEXT_HEADER:#x}"),
    "metadata": (patched(WHOLE, NOTE + 16, b"\xc1"), f"offset {NOTE + 16:#x}"),
    "nesting": (patched(WHOLE, NOTE, b"\x91" * 200), "limit of 32 levels"),
    "entries": (patched(BUNDLE, 24, b"\xff" * 8), "limit of 1,024"),
    "cut bundle": (BUNDLE[:1000], "offset 0x3e8"),
    "cut table": (BUNDLE[:40], "offset 0x28"),
    "huge": (compressed_bundle(BUNDLE, stated=2**40), "past the limit of 2 GiB"),
    "understated": (compressed_bundle(in_a_bundle(bytes(2**24)), stated=4096), "limit of 4,096 bytes"),
    "zstd": (patched(compressed_bundle(BUNDLE), 32, b"junk"), "zstd data is corrupt"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_files_are_named_with_their_fault(ktui, tmp_path, name):
    data, message = BAD[name]
    outcome = ktui("binary", saved(tmp_path, data, "bad.co"), "--no-mix")
    assert outcome.status == 2 and "bad.co" in outcome.stderr and message in outcome.stderr


def test_older_compressed_bundles():
    raw = BUNDLE
    packed = zlib.compress(raw)
    for header in (
        struct.pack("<HHIQ", 1, 0, len(raw), 0),
        struct.pack("<HHIIQ", 2, 0, 24 + len(packed), len(raw), 0),
    ):
        assert subject_of(b"CCOB" + header + packed).blob.read(0, len(WHOLE) + 1) == WHOLE


def test_a_large_file_that_shrinks_is_no_crash(tmp_path):
    path = saved(tmp_path, WHOLE)
    with path.open("ab") as file:
        file.truncate(2**30)
    blob = Blob.open(path)
    path.write_bytes(b"")
    assert blob.read(2**29, 4) == bytes(4)


def test_names_stay_text(ktui, bench, tmp_path):
    data = WHOLE.replace(b"saxpy", b"\x1b[/x]").replace(b"next_element", b'a\n.error 1 "')
    assert "\x1b" not in ktui("binary", saved(tmp_path, data), "--show", "disassembly").stdout
    assert "\n.error" not in export_assembly(bench, subject_of(data)).text


def test_words_that_crash_llvm_cost_only_themselves(bench):
    junk = random.Random(1).randbytes(40_000)
    body = f".byte {','.join(map(str, junk))}\n" + "s_nop 0\n" * 4 + "s_mov_b32 s1, 7"
    assert texts_of(bench, assembled(bench, kernel_source("gfx803", body)))[-2:] == [
        "s_mov_b32 s1, 7",
        "s_endpgm",
    ]


LONG = 200_000
SECTION = b'.section .text.k,"ax"\n'
TOOL_OUTPUT = {
    "a mode that is no number": ("llvm-output", b"\ts_set_vgpr_msb 0\xff1 // 000000000000: BF860041\n"),
    "a line number without end": ("llvm-output", b"k.s:" + b"9" * 5000 + b":1: error: x\n"),
    "a run of words": ("llvm-output", b"ld.lld: error: " + b"undefined a " * (LONG // 12)),
    "blank lines": ("sass", SECTION + b"\n" * LONG),
    "a run of spaces": ("sass", SECTION + b" /*0000*/ NOP" + b" " * LONG + b"x"),
    "a source line without end": ("sass", SECTION + b'//## File "a", line ' + b"9" * 5000),
}


@pytest.mark.timeout(60)
@pytest.mark.parametrize("name", TOOL_OUTPUT)
def test_odd_output_of_a_tool_neither_crashes_nor_hangs(name):
    target, data = TOOL_OUTPUT[name]
    assert TARGETS[target].read(data) is None
