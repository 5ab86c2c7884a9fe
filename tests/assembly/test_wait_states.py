import pytest

from corpus.matrix_kernels import KERNELS_ONLY, TARGETS, matrix_kernel, without_each
from tests.assembly.sources import check, compiled

MFMA = "v_mfma_f32_32x32x8f16 a[0:15], v[2:3], v[4:5], a[0:15]"
DGEMM = "v_mfma_f64_16x16x4f64 v[8:15], v[2:3], v[4:5], v[16:23]"
READ = "v_accvgpr_read_b32 v6, a0"


def waits(code, target="gfx942", **options):
    return [finding.wait for finding in check(code, target, **options).hazards]


def padded(first, states, second):
    return " / ".join([first, *["s_nop 0"] * states, second])


@pytest.mark.parametrize(
    ("first", "second", "by_target"),
    [
        (MFMA, READ, (19, 11, 12)),
        (MFMA, MFMA, (0, 0, 0)),
        (MFMA, "v_mfma_f32_16x16x16f16 a[16:19], v[2:3], v[4:5], a[0:3]", (16, 9, 10)),
        (MFMA, "v_mfma_f32_16x16x16f16 a[16:19], a[0:1], v[4:5], 0", (19, 11, 12)),
        ("v_mfma_f32_16x16x4f32 v[8:11], v2, v4, 0", "ds_write_b32 v0, v8", (11, 10, 10)),
        ("v_mfma_f32_16x16x16f16 v[8:11], v[2:3], v[4:5], v[12:15]", "v_mov_b32 v12, 0", (7, 3, 3)),
        (DGEMM, "v_add_f64 v[0:1], v[8:9], v[8:9]", (11, 11, 19)),
        (DGEMM, "global_store_dword v0, v8, s[0:1]", (18, 18, 18)),
        ("v_mov_b32 v2, 0", MFMA, (2, 2, 2)),
        ("v_readfirstlane_b32 s4, v8", "global_store_dword v0, v6, s[4:5]", (5, 5, 5)),
        ("v_readfirstlane_b32 s4, v8", "v_add_u32 v1, s4, v1", (0, 2, 2)),
        ("v_readfirstlane_b32 s4, v8", "v_readlane_b32 s5, v1, s4", (4, 4, 4)),
        ("v_cmp_lt_u32 vcc, v0, v1", "v_div_fmas_f32 v1, v2, v3, v4", (4, 4, 4)),
        ("v_cmp_lt_u32 vcc, v0, v1", "v_cndmask_b32 v1, v2, v3, vcc", (0, 2, 2)),
        ("v_cmpx_lt_u32 vcc, v0, v1", "v_mov_b32_dpp v9, v7 row_shr:1", (5, 5, 5)),
        ("v_add_f32 v7, v6, v6", "v_mov_b32_dpp v9, v7 row_shr:1", (2, 2, 2)),
        ("v_add_f32 v7, v6, v6", "v_readlane_b32 s1, v7, 0", (0, 1, 1)),
        ("v_exp_f32 v1, v2", "v_add_f32 v3, v1, v1", (0, 1, 1)),
        ("v_exp_f32 v1, v2", "v_log_f32 v3, v1", (0, 0, 0)),
        ("v_cvt_f16_f32_sdwa v1, v2 dst_sel:WORD_1", "v_mov_b32 v3, v1", (0, 1, 1)),
        ("v_dot2_f32_f16 v1, v2, v3, v1", "v_mov_b32 v3, v1", (3, 3, 3)),
        ("global_store_dwordx4 v0, v[4:7], s[0:1]", "v_mov_b32 v5, 0", (1, 2, 2)),
        ("buffer_store_dwordx2 v[4:5], v0, s[0:3], 0 offen", "v_mov_b32 v5, 0", (0, 0, 0)),
        ("v_cmp_eq_u32 vcc, v0, v0", "v_mov_b32 v1, src_vccz", (5, 5, 5)),
        ("v_cmpx_eq_u32 s[4:5], v0, v0", "v_mov_b32 v1, execz", (5, 5, 5)),
        ("s_setvskip s2, 0", "s_getreg_b32 s5, hwreg(HW_REG_MODE)", (2, 2, 2)),
        ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 28, 1), 0", "v_mov_b32 v1, 0", (2, 2, 2)),
        ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), 0", "v_mov_b32 v1, 0", (0, 0, 0)),
        ("s_mov_b32 m0, 0", "s_movrels_b32 s1, s2", (1, 1, 1)),
        ("s_setreg_b32 hwreg(HW_REG_MODE), s0", "s_getreg_b32 s1, hwreg(HW_REG_MODE)", (2, 2, 2)),
    ],
)
def test_each_rule_needs_exactly_its_wait_states(first, second, by_target):
    for target, states in zip(TARGETS, by_target, strict=True):
        assert not check(padded(first, states, second), target).findings
        assert not states or waits(padded(first, states - 1, second), target) == ["s_nop 0"]
        (spare,) = check(padded(first, states + 1, second), target).findings
        assert (spare.id, spare.severity) == ("spare-wait-states", "info")


@pytest.mark.parametrize(
    ("first", "second", "states"),
    [
        (
            "v_mfma_f32_32x32x2_f32 a[0:15], v2, v4, 0",
            "v_mfma_f32_16x16x16_f16 a[16:19], v[2:3], v[4:5], a[0:3]",
            16,
        ),
        (MFMA, "v_mfma_f32_32x32x2_f32 a[0:15], v2, v4, a[0:15]", 9),
        ("buffer_store_dwordx4 v[4:7], v0, s[0:3], s4 offen", "v_mov_b32 v5, 0", 1),
    ],
)
def test_a_wait_that_llvm_22_leaves_out_is_not_called_spare(first, second, states):
    assert not check(padded(first, states, second), "gfx942").findings
    (remark,) = check(padded(first, states - 1, second), "gfx942").findings
    assert (remark.severity, remark.wait) == ("info", "s_nop 0")
    assert waits(padded(first, states - 1, second), strict=True) == ["s_nop 0"]


def test_a_branch_that_is_jumped_over_is_no_wait_state():
    code = "v_readfirstlane_b32 s4, v0 / s_nop {} / s_cbranch_scc1 a / s_branch b / a: {} / b: s_endpgm"
    store = "global_store_dword v0, v1, s[4:5]"
    assert not check(code.format(3, store), "gfx942").findings
    assert waits(code.format(2, store)) == ["s_nop 0"]


@pytest.mark.parametrize(("count", "status"), [(1, "review"), (3, "incomplete"), (40, "incomplete")])
def test_masks_without_their_wait_are_never_clean(count, status):
    pair = "v_cmp_lt_u32 vcc, v0, v1 / v_cndmask_b32 v5, v2, v3, vcc / "
    assert check(pair * count, "gfx942").status == status


def test_a_long_wait_takes_two_nops():
    assert waits(f"{MFMA} / {READ}", "gfx90a") == ["s_nop 15; s_nop 2"]


def test_every_path_counts():
    assert waits(f"{MFMA} / s_cbranch_scc1 a / s_nop 9 / a: {READ}") == ["s_nop 9"]
    assert waits(f"a: {READ} / s_nop 1 / {MFMA} / s_cbranch_scc1 a") == ["s_nop 9"]


def test_the_advice_on_spare_nops_can_be_taken_together():
    report = check(f"{MFMA} / s_nop 7 / s_nop 7 / {READ}", "gfx942")
    assert [finding.action for finding in report.findings] == ["It can be s_nop 2."]
    macro = f".macro pause / s_nop 10 / .endm / pause / {MFMA} / pause / {READ}"
    assert not check(macro, "gfx942").findings


def test_where_llvm_and_the_guide_differ_a_habit_is_one_remark():
    habit = "v_add_co_u32 v1, vcc, v1, v2 / v_addc_co_u32 v3, vcc, 0, v3, vcc / " * 5
    (remark,) = check(habit, "gfx942").findings
    assert (remark.severity, "5 places" in remark.action) == ("info", True)
    assert waits(habit, strict=True) == ["s_nop 1"] * 5


def test_a_result_that_stays_in_the_low_bits_needs_a_wait_only_by_llvm():
    low, high = (f"v_cvt_f16_f32_sdwa v1, v2 dst_sel:WORD_{half}" for half in (0, 1))
    assert [finding.severity for finding in check(f"{low} / {high}", "gfx942").findings] == ["info"]
    assert waits(f"{high} / {low}") == waits(f"{low} / {high}", strict=True) == ["s_nop 0"]
    assert not check(padded(low, 1, high), "gfx942").findings


def test_an_exec_mask_that_is_restored_is_no_hazard_for_a_lane_read():
    code = "v_cmpx_eq_u32 exec, v7, s4 / s_mov_b64 exec, -1 / v_readfirstlane_b32 s3, v6"
    assert [finding.severity for finding in check(code, "gfx942").findings] == ["info"]
    assert waits(code.replace("exec, -1", "s[8:9], -1")) == waits(code, strict=True) == ["s_nop 2"]


def test_a_run_of_loads_keeps_its_address_only_for_xnack():
    code = "s_load_dword s4, s[0:1] / s_load_dwordx2 s[0:1], s[0:1], 8"
    severities = [
        [f.severity for f in check(code, f"gfx942{x}").findings] for x in (":xnack+", "", ":xnack-")
    ]
    assert severities == [["critical"], ["info"], []]


@pytest.mark.parametrize("target", TARGETS)
def test_llvms_own_output_is_clean_and_each_removal_is_caught(target):
    output = compiled(matrix_kernel(0, target), target, *KERNELS_ONLY)
    assert check(output, target).status == "checked"
    missed = [line for line, _, text in without_each(output) if not check(text, target).hazards]
    assert ("s_nop" in output, missed) == (True, [])
