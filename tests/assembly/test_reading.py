import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.model.assembly import LaunchOptions
from ktui.model.task import Task
from ktui.vendors.amd.assembly.source.expressions import evaluate
from ktui.vendors.amd.assembly.source.reader import read_source
from ktui.vendors.amd.isa import find_arch, parse_instruction, waited_for
from ktui.vendors.amd.isa.descriptions import describe
from tests.assembly.sources import SAMPLES, program
from tests.support import needs

MACROS = r"""
.set base, 16
.equ STEP, 1 + 2 << 1
.macro load first, count=2, rest:vararg
  .irp offset, \rest
    ds_read_b32 v[\first + \count], v[base] offset:\offset * STEP
  .endr
  .if \count > 2
    .exitm
  .elseif \count == 2
    s_nop \count
  .endif
  v_mov_b32 v\first, \@
.endm
load 4, 2, 1, 2
load 8, 3, 5
n = 0
.rept 2
  s_load_dwordx2 s[n:n + 1], s[8:9], n * 4 /* a comment
  that runs on */
  n = n + 2
.endr
.ifdef missing
  s_trap 2
.endif
.altmacro
.macro zero number
  v_mov_b32 v\number, 0
.endm
zero %base+1
"""


def assemble(text, *flags):
    command = [needs.tool("llvm-mc-22"), "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", *flags]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def test_expressions_have_the_assemblers_values():
    operators = ["+", "-", "*", "/", "%", "<<", ">>", "|", "&", "^", "==", "!=", "<", ">=", "&&", "||", "!"]
    texts = [f"-29 {first} 5 {second} 3" for first in operators for second in operators]
    texts = [t for t in texts if not re.search(r"(<<|>>) 5 ! ", t)] + [
        "010 + 0b11 + 'a'",
        "~!0",
        "max(1, 7, 3)",
    ]
    printed = re.findall(r"\.quad\s+(\S+)", assemble("".join(f".quad {text}\n" for text in texts)))
    assert [evaluate(text, {}.get) for text in texts] == [int(value, 0) for value in printed]


def test_expansion_gives_the_assemblers_code():
    source = read_source(MACROS)
    ours = "\n".join(statement.instruction.text for statement in source.statements)
    encodings = [re.findall(r"encoding: (.*)", assemble(text, "-show-encoding")) for text in (ours, MACROS)]
    assert not source.faults
    assert encodings[0] == encodings[1]
    assert len(encodings[0]) == 8


def test_includes_and_the_preprocessor():
    text = '#include "a.h"\n#if WIDE > 1 && !defined(NO)\n.include "b.inc"\n#endif\n'
    text += "v_mov_b32 v[v_a], TWICE(WIDE)\n"
    files = {"a.h": "#define WIDE 2\n#define TWICE(x) \\\n ((x) * 2)\n", "lib/b.inc": "v_a = 16\n"}
    read = program(text, files=files, include_folders=("lib",))
    assert [found.text for found in read.listing.expansion("k.s", 5)] == ["v_mov_b32 v16, 4"]
    word = next(word for word in read.listing.words("k.s", 5) if word.text == "v_a")
    assert read.listing.definition("k.s", 5, word).file == "lib/b.inc"
    assert read.resolve("s[v_a:v_a+1]") == "s[16:17]"
    assert "b.inc is not beside the file" in program(text, files=files).faults[0]


@pytest.mark.parametrize(
    "text",
    [
        ".macro m\nm\n.endm\nm",
        ".rept 999999999\ns_nop 0\n.endr",
        '.include "k.s"',
        ".macro m a\nm \\a\\a\n.endm\nm x",
    ],
)
def test_runaway_sources_stop_at_a_limit(text):
    report = program(text).check(Task())
    assert report.status == "incomplete"
    assert re.search(r"more than [\d,]+", report.gaps[0].title)


def test_waits_name_what_they_wait_for():
    code = [
        "global_load_dword v1, v2, off",
        "global_store_dword v1, v2, off",
        "ds_read_b32 v1, v2",
        "s_waitcnt vmcnt(1)",
        "s_waitcnt 0",
    ]
    assert waited_for(map(parse_instruction, code), find_arch("gfx90a:xnack-")) == {3: [0], 4: [1, 2]}


def test_descriptions_come_from_the_name():
    assert "Loads 16 bytes per lane from LDS" in describe("ds_read_b128")
    assert "A is 32×8" in describe("v_mfma_f32_32x32x8_bf16")
    assert describe("v_frobnicate_b32") is None


PIECES = [
    *(
        line
        for name in ("transpose.s", "hazard_gfx1250.s")
        for line in (SAMPLES / name).read_text().split("\n")
    ),
    *MACROS.split("\n"),
    *(
        "a:",
        "s_cbranch_scc1 a",
        "s_cbranch_execnz a",
        "s_and_saveexec_b64 s[4:5], vcc",
        "v_cmp_lt_u32 vcc, v0, v9",
    ),
]
WORDS = sorted({word for line in PIECES for word in line.split()})


@given(
    st.lists(
        st.sampled_from(PIECES)
        | st.lists(st.sampled_from(WORDS), max_size=5).map(" ".join)
        | st.text(max_size=12),
        max_size=40,
    )
)
def test_any_text_can_be_read_checked_and_laid_out(lines):
    read = program("\n".join(lines))
    assert read.check(Task()).status in ("checked", "review", "incomplete")
    for kernel in read.kernels:
        for access in read.layout(kernel, LaunchOptions(), Task()).accesses:
            assert (access.addresses is None) == bool(access.reason)
    for number, line in enumerate(read.listing.lines("k.s"), 1):
        assert "".join(text for text, _ in read.listing.spans("k.s", number)) == line
        assert all(0 < column <= len(line) for column in read.listing.hints("k.s", number))
