import random

import pytest

from corpus.rebuilds import inserted_at_random, moved_targets
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.vendors.amd.llvm.assembler import assemble
from ktui.workbench.binary import diff_binaries, export_assembly, open_bytes
from ktui.workbench.binary.diffing import diff_record
from tests.binary.objects import assembled, compiled, kernel_source, subject_of

GET_PC, JUMP = "s_getpc_b64 s[4:5]", "s_setpc_b64 s[4:5]"
ADD, SUBTRACT = "s_add_u32 s4, s4, s6 / s_addc_u32 s5, s5, 0", "s_sub_u32 s4, s4, s6 / s_subb_u32 s5, s5, 0"
FILLER = " / ".join(f"v_mov_b32 v{number}, 1" for number in range(20))
PAUSE = " / ".join(["v_nop"] * 40)
TABLE = f"{GET_PC} / 1: s_add_u32 s4, s4, far-1b / s_addc_u32 s5, s5, 0"
EITHER_WAY = f"s_cmp_ge_i32 s6, 0 / s_cbranch_scc1 1f / s_abs_i32 s6, s6 / {SUBTRACT} / {JUMP} / 1: {ADD}"
FORWARDS = {
    "tensile": f"{GET_PC} / s_add_i32 s6, far, 4 / {ADD}",
    "tensile, either way": f"{GET_PC} / s_add_i32 s6, far, 4 / {EITHER_WAY}",
    "llvm": f"{GET_PC} / 1: s_add_u32 s4, s4, (far-1b)&0xffffffff / s_addc_u32 s5, s5, (far-1b)>>32",
    "constant first": f"{GET_PC} / 1: s_add_u32 s4, far-1b, s4 / s_addc_u32 s5, 0, s5",
    "distance set earlier": f"s_mov_b32 s6, far-1f / {GET_PC} / 1: {ADD}",
    "copied": f"s_getpc_b64 s[8:9] / 1: s_mov_b64 s[4:5], s[8:9] / s_mov_b32 s6, far-1b / {ADD}",
    "two steps": f"{GET_PC} / 1: s_add_u32 s4, s4, 2f-1b / 2: s_add_u32 s4, s4, far-2b",
    "two far steps": f"{GET_PC} / 1: s_add_u32 s4, s4, 2f-1b / 2: {PAUSE} / s_add_u32 s4, s4, far-2b",
    "after a call": "s_call_b64 s[4:5], 1f / 1: s_add_u32 s4, s4, far-1b / s_addc_u32 s5, s5, 0",
}
BACKWARDS = {
    "tensile": f"{GET_PC} / s_add_i32 s6, far, 4 / s_abs_i32 s6, s6 / {SUBTRACT}",
    "tensile, either way": FORWARDS["tensile, either way"],
    "subtracted": f"{GET_PC} / 1: s_sub_u32 s4, s4, lit(88) / s_subb_u32 s5, s5, 0",
}
UNLABELLED = {
    "inline constant": f"{GET_PC} / s_add_u32 s4, s4, 16 / s_addc_u32 s5, s5, 0 / {JUMP} / s_nop 7",
    "computed distance": f"{GET_PC} / s_lshl_b32 s6, s2, 3 / {ADD} / {JUMP} / s_nop 7",
    "jump table": f"{GET_PC} / 1: s_add_u32 s4, s4, far-1b / {ADD} / {JUMP} / s_nop 7",
    "jump table, much later": f"{TABLE} / {PAUSE} / {ADD} / {JUMP} / s_nop 7",
    "scaled index": f"{TABLE} / s_lshl3_add_u32 s4, s2, s4 / {JUMP} / s_nop 7",
    "via a lane": f"{TABLE} / v_mov_b32 v1, s4 / v_readlane_b32 s4, v1, 0 / {ADD} / {JUMP} / s_nop 7",
    "data in the code": f"{GET_PC} / s_load_dword s6, s[4:5], 16 / s_nop 7",
    "into an instruction": "s_branch 2 / s_nop 7 / s_mov_b32 s0, 0xbf800001",
}


def built(bench, body):
    return assembled(bench, kernel_source("gfx942", body.replace(" / ", "\n")))


def exported(bench, data):
    export = export_assembly(bench, subject_of(data))
    assert export.identical, export.differences
    return export


@pytest.mark.parametrize(
    "body",
    [
        *(f"{form} / {JUMP} / {FILLER} / far: s_nop 3" for form in FORWARDS.values()),
        *(f"s_nop 0 / far: s_nop 3 / {FILLER} / {form} / {JUMP}" for form in BACKWARDS.values()),
    ],
    ids=[*FORWARDS, *(f"back, {name}" for name in BACKWARDS)],
)
def test_a_long_branch_keeps_its_target(bench, body):
    export = exported(bench, built(bench, body))
    assert not export.notes
    # The same edit of the source is the oracle, but for the one form whose source has a number too.
    edit = ("v_mov_b32_e32 v7, 1", "v_mov_b32_e32 v7, 1\ns_nop 1\ns_nop 2")
    right = built(bench, body.replace("v_mov_b32 v7, 1", edit[1]).replace("lit(88)", "lit(96)"))
    codes = [subject_of(data).code for data in (assembled(bench, export.text.replace(*edit)), right)]
    assert codes[0].code(codes[0].kernels[0]) == codes[1].code(codes[1].kernels[0])


@pytest.mark.parametrize("form", UNLABELLED.values(), ids=UNLABELLED)
def test_code_under_an_address_without_a_label_cannot_move(bench, form):
    export = exported(bench, built(bench, f"{form} / far: s_nop 3 / s_nop 4"))
    assert "cannot be given a label" in export.notes[0]
    for edit in ("s_nop 7\ns_nop 0", ""):
        (error,) = assemble(bench.host(), export.text.replace("s_nop 7", edit)).errors
        assert "could not turn into a label" in error.message
    assert assemble(bench.host(), export.text.replace("s_nop 7", "s_nop 6")).data


def test_code_outside_a_pinned_span_can_move(bench):
    export = exported(bench, built(bench, f"s_nop 5 / {UNLABELLED['inline constant']} / s_nop 3 / s_nop 4"))
    assert assemble(bench.host(), export.text.replace("s_nop 5", "").replace("s_nop 4", "")).data


def test_the_entry_for_preloaded_arguments_stays_in_place(bench):
    body = f"s_load_dword s2, s[0:1] / s_waitcnt 0 / s_branch 1f / .p2align 8 / 1: {FILLER}"
    source = kernel_source("gfx942", body.replace(" / ", "\n"))
    source = source.replace(".end_amdhsa", ".amdhsa_user_sgpr_kernarg_preload_length 1\n.end_amdhsa")
    text = exported(bench, assembled(bench, source)).text
    for edit in ("s_waitcnt", "s_nop 1\ns_waitcnt"), ("s_waitcnt", "// s_waitcnt"):
        after, right = (subject_of(assembled(bench, own.replace(*edit))).code for own in (text, source))
        assert after.code(after.kernels[0]) == right.code(right.kernels[0])
    for edit in (".p2align 8\n.Lentry", ".Lentry"), ("s_waitcnt", "s_nop 1\n" * 64 + "s_waitcnt"):
        (error,) = assemble(bench.host(), text.replace(*edit)).errors
        assert "must lie 256 bytes after k" in error.message


def test_a_diff_shows_a_long_branch_that_lands_elsewhere(bench):
    def changed(before, after):
        files = (open_bytes(Location("k.co"), built(bench, body)) for body in (before, after))
        (change,) = diff_record(diff_binaries(bench, *files))["changes"]
        return [line for line in change["diff"].split("\n") if line[0] in "+-"]

    body = f"{FORWARDS['tensile']} / {JUMP} / {FILLER} / far: s_nop 3"
    assert len(changed(body, body.replace("far:", "s_nop 1 / far:"))) == 1
    lines = changed(body, body.replace("far, 4", "near, 4").replace("far:", "near: s_nop 1 / far:"))
    assert [line.partition("// ")[2] for line in lines[:2]] == ["to far", "to near"]


def test_an_insertion_anywhere_leaves_every_target(bench):
    before = subject_of(compiled("gfx942"))
    export, chance = exported(bench, compiled("gfx942")), random.Random(0)
    for _ in range(4):
        after = subject_of(assembled(bench, inserted_at_random(export, chance)))
        assert moved_targets(bench.host(), before.code, after.code, Task()) == []
