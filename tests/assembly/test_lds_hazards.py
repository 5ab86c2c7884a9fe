import pytest

from tests.assembly.sources import check, kernel

START = "v_lshlrev_b32 v1, 2, v0 / v_xor_b32 v2, 256, v1 / s_mov_b32 m0, 0 / s_nop 0 / "
WRITE, OWN, OTHERS = "ds_write_b32 v1, v0", "ds_read_b32 v3, v1", "ds_read_b32 v3, v2"
COPY, DONE = "global_load_lds_dword v1, s[0:1]", "s_waitcnt lgkmcnt(0)"
LOADED = "global_load_dword v2, v1, s[0:1] / s_waitcnt vmcnt(0)"


def found(body, target="gfx942", **settings):
    report = check(kernel(START + body, target, **settings), target)
    return [(finding.id, finding.wait) for finding in report.hazards] or report.status


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        (f"{WRITE} / {DONE} / s_barrier / {OTHERS}", "checked"),
        (f"{WRITE} / {OWN}", "checked"),
        (f"{WRITE} / {DONE} / {OTHERS}", [("missing-barrier", "s_barrier")]),
        (f"{OTHERS} / {DONE} / {WRITE}", [("missing-barrier", "s_barrier")]),
        (f"{WRITE} / s_barrier / {OTHERS}", [("missing-lds-wait", DONE)]),
        (
            f"{WRITE} / {OWN} offset:1024 / s_barrier / {OTHERS}",
            [("missing-lds-wait", "s_waitcnt lgkmcnt(1)")],
        ),
        (f"{WRITE} offset:1024 / s_barrier / {OTHERS}", "checked"),
        (
            f"{WRITE} / {DONE} / s_cbranch_scc1 a / s_barrier / a: {OTHERS}",
            [("missing-barrier", "s_barrier")],
        ),
        ("ds_add_u32 v1, v0 / ds_add_u32 v2, v0", "checked"),
        (f"{LOADED} / {WRITE} / {DONE} / s_barrier / {OTHERS}", "checked"),
        (f"{LOADED} / {WRITE} / {DONE} / {OTHERS}", "incomplete"),
        (f"{LOADED} / {WRITE} / s_barrier / {OTHERS}", [("missing-lds-wait", DONE)]),
    ],
)
def test_waves_that_share_bytes(body, outcome):
    assert found(body) == outcome
    assert found(body, threads=64) == "checked"


def test_a_copy_into_lds_needs_its_wait_even_in_its_own_wave():
    assert found(f"{COPY} / {OWN}", threads=64) == [("missing-lds-wait", "s_waitcnt vmcnt(0)")]
    assert found(f"{COPY} / {COPY} offset:256 / s_waitcnt vmcnt(1) / {OWN}", threads=64) == "checked"


def test_a_double_buffer_needs_one_barrier_in_each_trip():
    flip = "v_xor_b32 v1, 1024, v1 / v_xor_b32 v2, 1024, v2"
    loop = f"a: {WRITE} / {DONE} / s_barrier / {OTHERS} / {DONE} / {flip} / s_cbranch_scc1 a"
    assert found(loop) == "checked"
    assert found(loop.replace(flip, "")) == [("missing-barrier", "s_barrier")]


def test_a_split_barrier_orders_only_at_its_wait():
    start = "v_lshlrev_b32 v1, 2, v0 / v_xor_b32 v2, 128, v1 / ds_store_b32 v1, v0 / s_wait_dscnt 0 / "
    signal, wait, read = "s_barrier_signal -1", "s_barrier_wait -1", "ds_load_b32 v3, v2"
    assert check(f"{start}{signal} / {wait} / {read}", "gfx1201", threads=64).status == "checked"
    assert check(f"{start}{signal} / {read} / {wait}", "gfx1201", threads=64).status == "review"


def test_barriers_that_only_some_waves_reach_are_not_called_checked():
    first_wave = "v_readfirstlane_b32 s4, v0 / s_cmp_eq_u32 s4, 0 / s_cbranch_scc0 a"
    assert found(f"{WRITE} / {DONE} / {first_wave} / s_barrier / a: s_barrier / {OTHERS}") == "incomplete"


@pytest.mark.parametrize(
    ("body", "settings", "outcome"),
    [
        (WRITE, {"group_segment_fixed_size": 1024}, "checked"),
        (WRITE, {"group_segment_fixed_size": 1020}, [("lds-overrun", None)]),
        (WRITE, {"group_segment_fixed_size": 256, "threads": 1024}, "checked"),
        (WRITE, {"group_segment_fixed_size": 0}, "checked"),
        ("v_mov_b32 v31, 0 / v_accvgpr_write_b32 a31, 0 / s_mov_b32 s45, 0", {}, "checked"),
        ("v_mov_b32 v63, 0", {}, "checked"),
        ("v_mov_b32 v64, 0", {}, [("register-overrun", None)]),
        ("v_mov_b32 v33, 0 / v_accvgpr_write_b32 a1, 0", {}, [("register-overrun", None)]),
        ("v_accvgpr_write_b32 a32, 0", {}, [("register-overrun", None)]),
        ("s_mov_b32 s46, 0", {}, [("register-overrun", None)]),
        ("v_mov_b32 v200, 0", {"next_free_vgpr": ".amdgcn.next_free_vgpr", "accum_offset": 204}, "checked"),
    ],
)
def test_what_the_descriptor_allocates(body, settings, outcome):
    assert found(body, **settings) == outcome
