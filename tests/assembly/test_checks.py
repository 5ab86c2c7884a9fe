import operator
import random
import subprocess
from collections import Counter

import pytest

from corpus.compiled_kernels import EXPERT_MODE, MATRIX_KERNEL, random_kernel, without_each_wait
from tests.assembly.sources import MODE_2, check, compiled
from tests.support import needs

WMMA = "v_wmma_f32_16x16x32_f16 v[8:15], v[16:23], v[24:31], v[8:15]"


def needed(report):
    return [(finding.register, finding.wait) for finding in report.hazards]


@pytest.mark.parametrize(
    ("code", "register", "wait"),
    [
        ("v_mov_b32 v1, 0 / v_mov_b32 v2, 0 / ds_store_b32 v0, v1", "v1", "va_vdst(1)"),
        ("v_mov_b32 v1, 0 / ds_load_b32 v1, v0", "v1", "va_vdst(0)"),
        ("ds_store_b32 v0, v1 / v_mov_b32 v1, 0", "v1", "vm_vsrc(0)"),
        (
            "v_exp_f32 v1, v1 / v_mov_b32 v2, 0 / s_wait_alu depctr_va_vdst(1) / ds_store_b32 v0, v1",
            "v1",
            "va_vdst(0)",
        ),
        (f"{WMMA} / v_mov_b32 v2, 0 / s_wait_alu 0x1fff / ds_store_b32 v0, v9", "v9", "va_vdst(0)"),
        ("a: ds_store_b32 v0, v1 / s_wait_dscnt 0 / v_mov_b32 v1, 0 / s_cbranch_scc1 a", "v1", "va_vdst(0)"),
        ("v_mov_b32 v1, 0 / s_cbranch_scc1 a / s_wait_alu 0 / a: ds_store_b32 v0, v1", "v1", "va_vdst(0)"),
        ("s_set_vgpr_msb 0x44 / v_mov_b32 v1, 0 / ds_store_b32 v0, v1", "v257", "va_vdst(0)"),
        ("s_set_vgpr_msb 2 / v_swap_b32 v1, v2 / ds_load_b32 v0, v2", "v514", "va_vdst(0)"),
    ],
)
def test_mode_2_hazards(code, register, wait):
    assert needed(check(MODE_2 + code)) == [(register, f"s_wait_alu depctr_{wait}")]
    assert check(code).status == "checked"
    assert check(code, "gfx1251", entry_mode=2).status == "review"


@pytest.mark.parametrize(
    "code",
    [
        "ds_store_b32 v0, v1 / s_wait_dscnt 0 / v_mov_b32 v1, 0",
        "s_cbranch_scc0 lds / s_branch done / lds: s_nop 0 / done: s_endpgm",
        "s_set_vgpr_msb 0x40 / v_mov_b32 v1, 0 / ds_store_b32 v0, v1",
        f"{WMMA} / {WMMA} / v_mov_b32 v1, 0",
    ],
)
def test_safe_mode_2_code(code):
    assert check(MODE_2 + code).status == "checked"


def test_the_newest_rules_are_a_choice():
    code = MODE_2 + "v_mov_b32 v2, v1 / ds_load_b32 v1, v0"
    assert check(code).status == "checked"
    assert [finding.id for finding in check(code, strict=True).findings] == ["wait-alu-war"]


def test_a_wait_on_another_counter_covers_only_what_llvm_lets_it():
    start = MODE_2 + "ds_load_b32 v2, v0 / global_store_b32 v0, v1, s[0:1] / s_wait_dscnt 0 / "
    assert check(start + "v_mov_b32 v1, 0").status == "review"
    assert [finding.severity for finding in check(start + "v_mov_b32 v1, v2").findings] == ["info"]
    assert check(start + "v_mov_b32 v1, v2", strict=True).status == "review"


def test_valu_work_keeps_its_distance_from_a_wmma():
    assert needed(check(f"{WMMA} / v_nop / v_add_f32 v1, v8, v8")) == [("v8", "3 × v_nop")]


@pytest.mark.parametrize(
    ("target", "code", "wait"),
    [
        (
            "gfx942",
            "global_load_dword v1, v0, s[0:1] / global_store_dword v0, v2, s[0:1]",
            "s_waitcnt vmcnt(1)",
        ),
        ("gfx1100", "global_load_b32 v1, v0, s[0:1] / global_store_b32 v0, v2, s[0:1]", "s_waitcnt vmcnt(0)"),
        (
            "gfx942",
            "ds_read_b32 v1, v0 / s_load_dword s4, s[0:1] / s_waitcnt lgkmcnt(1)",
            "s_waitcnt lgkmcnt(0)",
        ),
        ("gfx1201", "s_load_b32 s2, s[0:1] / s_load_b32 s3, s[0:1] / s_wait_kmcnt 1", "s_wait_kmcnt 0"),
    ],
)
def test_a_load_needs_its_wait(target, code, wait):
    (finding,) = check(f"{code} / v_add_f32 v3, s2, v1", target).findings
    assert (finding.wait, finding.producer_line) == (wait, 1)
    assert check(f"{code} / {wait} / v_add_f32 v3, s2, v1", target).status == "checked"


@pytest.mark.parametrize(
    ("later", "use", "status"),
    [
        (15, "v_mov_b32 v3, v1", "checked"),
        (14, "v_mov_b32 v3, v1", "review"),
        (14, "ds_write_b32 v0, v1", "checked"),
        (13, "ds_write_b32 v0, v1", "review"),
    ],
)
def test_a_full_counter_stalls_until_the_oldest_has_finished(later, use, status):
    code = "ds_read_b32 v1, v0 / " + "ds_write_b32 v0, v2 / " * later + use
    assert check(code, "gfx942").status == status
    assert check(code, "gfx942", strict=True).status == "review"
    assert (
        check(code.replace("ds_read_b32 v1, v0", "flat_load_dword v1, v[4:5]"), "gfx942").status == "review"
    )


@pytest.mark.parametrize(
    ("skips_the_load", "skips_the_wait", "severity"),
    [
        ("s_cmp_eq_u32 s4, 0", "s_cmp_eq_u32 s4, 0", "info"),
        ("s_cmp_lt_u32 s4, 2", "s_cmpk_eq_u32 s4, 1", "info"),
        ("s_cmp_le_i32 s4, s5", "s_cmp_lt_i32 s4, s5", "info"),
        ("s_cmp_lt_i32 s4, s5", "s_cmp_le_i32 s4, s5", "critical"),
        ("s_cmp_lt_i32 s4, s5", "s_cmp_lt_i32 s5, s4", "critical"),
        ("s_cmp_lt_u32 s4, 2", "s_cmp_lt_i32 s4, 2", "critical"),
        ("s_cmp_eq_u32 s4, 0", "s_add_u32 s4, s4, 1 / s_cmp_eq_u32 s4, 0", "critical"),
        ("s_cmp_eq_u32 s4, 0 / s_mov_b32 s4, s5", "s_cmp_eq_u32 s4, 0", "critical"),
        ("s_cmp_eq_u32 s4, 0", "s_cmp_eq_u32 s4, 0 / s_and_b32 s6, s6, 1", "critical"),
        ("s_cmp_eq_u32 s4, 1", "s_mov_b32 s5, s4 / s_sub_i32 s5, s5, 1 / s_cmp_eq_i32 s5, 0", "info"),
        ("s_cmp_eq_u32 s4, 1", "s_add_u32 s5, s4, 2 / s_cmp_eq_u32 s5, 3", "info"),
        ("s_cmp_eq_u32 s4, 1", "s_add_u32 s5, s4, 1 / s_cmp_eq_u32 s5, 0", "critical"),
        ("s_cmp_eq_u32 s4, 1", "s_sub_u32 s4, s4, 1 / s_cmp_eq_u32 s4, 1", "critical"),
        ("s_cmp_eq_u32 s4, 1", "s_mov_b32 s5, s4 / s_lshr_b32 s5, s5, 1 / s_cmp_eq_u32 s5, 1", "critical"),
        ("s_mov_b32 s5, s4 / s_mov_b32 s4, s6 / s_cmp_eq_u32 s5, 1", "s_cmp_eq_u32 s4, 1", "critical"),
        # The sum wraps round for the largest values.
        ("s_cmp_lt_u32 s4, 2", "s_add_u32 s5, s4, 2 / s_cmp_lt_u32 s5, 4", "critical"),
    ],
)
def test_a_path_that_its_branches_rule_out_is_only_a_remark(skips_the_load, skips_the_wait, severity):
    code = f"{skips_the_load} / s_cbranch_scc1 a / ds_read_b32 v1, v0 / a: "
    code += f"{skips_the_wait} / s_cbranch_scc1 b / s_waitcnt 0 / b: v_mov_b32 v2, v1"
    assert [finding.severity for finding in check(code, "gfx942").findings] == [severity]
    assert check(code, "gfx942", strict=True).status == "review"


def test_a_path_is_ruled_out_across_other_tests_that_come_again():
    def skips(label):
        return "".join(
            f"s_cmp_eq_u32 s{n}, 0 / s_cbranch_scc1 {label}{n} / v_mov_b32 v3, 0 / {label}{n}: "
            for n in range(8, 12)
        )

    code = f"s_cmp_eq_u32 s4, 0 / s_cbranch_scc1 a / ds_read_b32 v1, v0 / a: {skips('c')}"
    code += (
        f"s_cmp_eq_u32 s4, 0 / s_cbranch_scc1 b / s_waitcnt 0 / b: v_mov_b32 v2, v1 / {skips('d')}s_endpgm"
    )
    assert [finding.severity for finding in check(code, "gfx942").findings] == ["info"]


def races(lines, s4):
    """Runs the program, whose branches all go forwards."""
    loading, scc, skipping_to = False, False, None
    for name, *operands in (line.replace(",", "").split() for line in lines):
        if skipping_to:
            skipping_to = None if name == f"{skipping_to}:" else skipping_to
        elif name.startswith("s_cmp"):
            value = s4 % 2**32 if name.endswith("u32") else s4
            scc = getattr(operator, name[6:8].replace("lg", "ne"))(value, int(operands[1]))
        elif name.startswith("s_cbranch") and scc == name.endswith("1"):
            skipping_to = operands[0]
        elif name == "v_mov_b32" and loading:
            return True
        s4 += name == "s_add_u32" and not skipping_to
        loading = loading if skipping_to else {"ds_read_b32": True, "s_waitcnt": False}.get(name, loading)
    return False


def test_no_path_that_can_be_taken_is_ruled_out():
    chance, verdicts = random.Random(0), Counter()
    work = ("ds_read_b32 v1, v0", "s_waitcnt 0", "v_mov_b32 v2, v1")
    for _ in range(300):
        lines, changes = [], chance.random() < 0.3
        for label, step in enumerate([*work, *chance.choices(work, k=2)]):
            test = f"{chance.choice(['eq', 'lg', 'lt', 'le', 'gt', 'ge'])}_{chance.choice('iu')}32"
            lines += [
                f"s_cmp_{test} s4, {chance.randrange(3)}",
                f"s_cbranch_scc{chance.randrange(2)} l{label}",
            ]
            lines += [step, f"l{label}:", *["s_add_u32 s4, s4, 1"] * (changes and label == 1)]
        report, truth = check(" / ".join(lines), "gfx942"), any(races(lines, s4) for s4 in range(-3, 5))
        assert bool(report.hazards) >= truth if changes else bool(report.hazards) == truth, lines
        verdicts[truth] += 1
    assert min(verdicts[True], verdicts[False]) > 30


def test_an_unknown_mnemonic_is_noted_and_checked_like_its_kind():
    report = check("ds_read_b32 v1, v0 / v_bogus v2, v1", "gfx942")
    assert (report.status, "v_bogus" in report.notes[0]) == ("review", True)


def test_a_long_jump_with_a_case_for_each_sign():
    code = (
        "ds_read_b32 v1, v0 / s_getpc_b64 s[4:5] / s_add_i32 s6, far, 4 / s_cmp_ge_i32 s6, 0"
        " / s_cbranch_scc1 up / s_abs_i32 s6, s6 / s_sub_u32 s4, s4, s6 / s_subb_u32 s5, s5, 0"
        " / s_setpc_b64 s[4:5] / up: s_add_u32 s4, s4, s6 / s_addc_u32 s5, s5, 0 / s_setpc_b64 s[4:5]"
        " / s_waitcnt 0 / far: v_mov_b32 v2, v1"
    )
    report = check(code, "gfx942")
    assert (len(report.hazards), report.gaps) == (1, ())


def test_a_finding_in_a_macro_names_its_own_lines():
    (finding,) = check(".macro m / ds_read_b32 v1, v0 / v_mov_b32 v2, v1 / .endm / m", "gfx942").findings
    assert (finding.line, finding.written_at, "line 5 (k.s:2)" in finding.title) == (5, "k.s:3", True)


def test_objdumps_listing_checks_like_its_source(tmp_path):
    source = tmp_path / "k.s"
    source.write_text(
        "k: ds_read_b32 v1, v0\ns_cbranch_scc0 1f\ns_waitcnt 0\n"
        "1: v_mov_b32 v2, v1\ns_cbranch_vccz 1b\ns_endpgm\n"
    )
    flags = ("-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj", "-o", tmp_path / "k.o")
    subprocess.run([needs.tool("llvm-mc-22"), *flags, source], check=True)
    report = check(
        subprocess.check_output([needs.tool("llvm-objdump-22"), "-d", flags[-1]], text=True), "gfx942"
    )
    assert (needed(report), report.gaps) == ([("v1", "s_waitcnt lgkmcnt(0)")], ())


def test_a_far_producer_is_said_to_be_so():
    far = "ds_read_b32 v1, v0 / s_cbranch_scc0 a / " + "s_nop 0 / " * 9 + "a: " + "s_nop 0 / " * 40
    assert "At least 41 instructions" in check(far + "v_mov_b32 v2, v1", "gfx942").findings[0].action
    assert "At least" not in check("ds_read_b32 v1, v0 / v_mov_b32 v2, v1", "gfx942").findings[0].action


@pytest.mark.parametrize(
    "indexed", ["s_set_gpr_idx_on s4, gpr_idx(SRC0) / v_add_u32 v2, v9, v3", "v_movrels_b32 v2, v9"]
)
def test_indexing_matters_only_if_it_can_reach_a_running_load(indexed):
    assert check(f"ds_read_b32 v7, v0 / {indexed}", "gfx942").status == "checked"
    assert check(f"ds_read_b32 v20, v0 / s_waitcnt 0 / {indexed}", "gfx942").status == "checked"
    assert "indexed" in check(f"ds_read_b32 v20, v0 / {indexed}", "gfx942").gaps[0].title


@pytest.mark.parametrize(
    ("code", "assumed"),
    [
        ("v_fma_f32 v0, v4, v8, v12", [True]),
        ("v_fma_f32 v0, v4, v4, v12", []),
        ("v_pk_fma_f32 v[0:1], v[4:5], v[8:9], v[12:13]", [True]),
        ("v_pk_fma_f32 v[0:1], v[4:5], v[8:9], v[14:15]", []),
        ("v_dual_add_f32 v0, v4, v1 :: v_dual_mul_f32 v1, v8, v2", [False]),
        ("v_dual_add_f32 v0, v4, v1 :: v_dual_mul_f32 v1, v4, v2", []),
    ],
)
def test_register_banks(code, assumed):
    assert [finding.assumed for finding in check(code).findings] == assumed


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("s_setreg_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), s4 / s_nop 0", "dependency mode"),
        ("s_cbranch_scc0 a / s_set_vgpr_msb 1 / a: v_mov_b32 v0, v1", "high bits"),
        ("s_branch nowhere", "nowhere"),
        ("load_tile 4", "load_tile"),
        ("s_nop 0 / .load_tile 4", "not a directive or a macro"),
        ("v_mov_b32 v[v_a], 0", "v_a"),
        ("s_wait_loadcnt \uff10", "U+FF10 fullwidth digit zero"),
        ("v_mov_b32 v\u0661, 0", "U+0661"),
        ("v_mov_b32\u00a0v1, 0", "no-break space"),
        ("s_swap_pc_i64 s[30:31], s[0:1]", "calls is not known"),
    ],
)
def test_what_cannot_be_checked_says_why(code, reason):
    report = check(code)
    assert report.status == "incomplete"
    assert reason in report.gaps[0].title


def test_llvms_own_waits_check_clean_and_are_missed():
    assert check(compiled(MATRIX_KERNEL, "gfx1250", *EXPERT_MODE)).status == "checked"
    # Between waves, the random kernels really race.
    output = compiled(random_kernel(2) + random_kernel(3), "gfx1250", *EXPERT_MODE)
    assert check(output, threads=32).status == "checked"
    output = compiled(random_kernel(1, statements=12), "gfx1250", *EXPERT_MODE)
    caught = [
        bool(check(text, threads=32).hazards)
        for _, wait, text in without_each_wait(output)
        if "va_vdst" in wait
    ]
    assert len(caught) > 5
    assert sum(caught) >= 0.9 * len(caught)


@pytest.mark.parametrize("target", ["gfx803", "gfx942", "gfx1100"])
def test_compiled_code_checks_clean(target):
    output = compiled(random_kernel(0), target)
    assert check(output, target, threads=32).status == "checked"
    # On gfx803 its global loads are flat, so those with unknown addresses could be another wave's LDS.
    assert check(output, target).status == ("incomplete" if target == "gfx803" else "checked")
