import re
import struct

import pytest

from ktui.formats.elf import dwarf as debug_sections
from ktui.model.binary import Listing
from ktui.model.task import Task
from ktui.workbench.binary import export_assembly
from tests.binary import objects
from tests.binary.objects import assembled, compiled, listings_of, subject_of

WITH_LINES = ("gfx90a:xnack+", "-g")


def lines_of(data):
    """By function, with offsets in place of addresses."""
    code = subject_of(data).code
    return {
        f.name: [
            (address - f.address, line.file.rpartition("/")[2], line.line)
            for address, line in code.with_source_lines(Listing(f, []), Task()).lines.items()
        ]
        for f in code.functions
    }


def problem_of(data):
    return subject_of(data).code.line_table(Task()).problem


def table(header, program=b"", version=4):
    rules = bytes([1, 1, 1, 0xFB, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1]) + header
    unit = struct.pack("<H", version) + b"\x08\0" * (version == 5) + struct.pack("<I", len(rules)) + rules
    content = struct.pack("<I", len(unit + program)) + unit + program
    return objects.with_section(compiled(*WITH_LINES), ".debug_line", content)


@pytest.mark.parametrize("flags", [("-gdwarf-2",), ("-gdwarf-4",), ("-gdwarf-5", "-gdwarf64")])
@pytest.mark.parametrize("chunk_bytes", [1, 2**15])
def test_lines_agree_with_llvm(flags, chunk_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(debug_sections, "_CHUNK_BYTES", chunk_bytes)
    data = compiled("gfx942", "-ffunction-sections", *flags)
    code = subject_of(data).code
    ours = {address: line for f in code.functions for address, line in code.line_table(Task()).of(f).items()}
    symbolizer = (objects.llvm("llvm-addr2line"), "-e", objects.saved(tmp_path, data))
    theirs = objects.run(*symbolizer, *map(hex, ours)).splitlines()
    assert len(ours) > 5 and [f"{line.file}:{line.line}" for line in ours.values()] == [
        place.partition(" (")[0] for place in theirs
    ]


@pytest.mark.parametrize("flag", ["-gz=zlib", "-ffunction-sections"])
def test_an_unlinked_object_has_the_lines_of_the_linked_one(flag):
    assert lines_of(compiled(*WITH_LINES, flag, link=False)) == lines_of(compiled(*WITH_LINES))


def test_an_export_keeps_source_lines(bench, tmp_path):
    original = compiled("gfx942", "-g", source='#line 1 "a \\"é.hip"\n' + objects.KERNELS)
    export = export_assembly(bench, subject_of(original), exact=True)
    assert export.identical and export.notes == ("Of the debug information, only source lines are exported.",)
    rebuilt = assembled(bench, export.text)
    assert lines_of(rebuilt) == lines_of(original) and lines_of(original)["halve"][0] == (0, 'a "é.hip', 17)
    assert ".hip:17" in objects.run(objects.llvm("llvm-objdump"), "-dl", objects.saved(tmp_path, rebuilt))


def test_an_unlinked_object_names_its_references_and_exports(bench):
    data = compiled(*WITH_LINES, link=False)
    listings = listings_of(bench, data)
    assert "to be linked to calls" in {found.note for found in listings[0].instructions}
    export = export_assembly(bench, subject_of(data), exact=True)
    assert export.identical and "not linked" in export.notes[0] and "calls@rel32@lo" in export.text
    last = listings[-1].instructions[1]
    assert export.text.splitlines()[export.line_at[last.address] - 1].strip() == last.text


def test_an_object_that_needs_others_says_so(ktui, tmp_path):
    source = objects.KERNELS.replace('visibility("default")', 'visibility("hidden")')
    outcome = ktui("disasm", objects.saved(tmp_path, compiled("gfx942", source=source, link=False), "k.o"))
    assert outcome.status == 2 and "does not link on its own: undefined hidden symbol: bias" in outcome.stderr


def test_damage_is_told(ktui, tmp_path):
    path = objects.saved(tmp_path, table(b"", version=9))
    assert "line table of the unknown version 9" in ktui("binary", path, "--show", "disassembly").stdout


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (b"\0\xff\xff\xff\x7f", "limit of 100,000"),
        (b"\0\xff\xff\x01", "is damaged"),
        (b"\0" + b"\xff" * 20, "is damaged"),
        (b"\1\1\x7f\1", "is damaged"),
    ],
)
def test_lists_without_end_are_refused(header, message):
    assert message in problem_of(table(header, version=5))


def test_a_compressed_table_is_refused_by_its_stated_size():
    data = compiled(*WITH_LINES, "-gz=zlib", link=False)
    section = next(s for s in subject_of(data).code.elf.sections if s.flags & 0x800 and "line" in s.name)
    huge = objects.patched(data, section.offset + 8, struct.pack("<Q", debug_sections.LINE_TABLE_LIMIT * 16))
    assert re.search(r"larger than the limit of \d+ MiB", problem_of(huge))
