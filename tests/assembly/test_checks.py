import pytest

from corpus.compiled_kernels import EXPERT_MODE, MATRIX_KERNEL, random_kernel, without_each_wait
from tests.assembly.sources import MODE_2, check, compiled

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
        ("v_mov_b32 v[v_a], 0", "v_a"),
        ("s_swap_pc_i64 s[30:31], s[0:1]", "Calls"),
    ],
)
def test_what_cannot_be_checked_says_why(code, reason):
    report = check(code)
    assert report.status == "incomplete"
    assert reason in report.gaps[0].title


def test_llvms_own_waits_check_clean_and_are_missed():
    assert (
        check(compiled(MATRIX_KERNEL + random_kernel(2) + random_kernel(3), "gfx1250", *EXPERT_MODE)).status
        == "checked"
    )
    output = compiled(random_kernel(1, statements=12), "gfx1250", *EXPERT_MODE)
    caught = [bool(check(text).hazards) for _, wait, text in without_each_wait(output) if "va_vdst" in wait]
    assert len(caught) > 5
    assert sum(caught) >= 0.9 * len(caught)


@pytest.mark.parametrize("target", ["gfx803", "gfx942", "gfx1100"])
def test_compiled_code_checks_clean(target):
    assert check(compiled(random_kernel(0), target), target).status == "checked"
