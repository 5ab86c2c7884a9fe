import pytest

from corpus.matrix_kernels import KERNELS_ONLY
from ktui.model.assembly import LaunchOptions
from ktui.model.task import Task
from tests.assembly.sources import check, compiled, kernel, program

START = "v_lshlrev_b32 v1, 2, v0 / v_xor_b32 v2, 256, v1 / s_mov_b32 m0, 0 / s_nop 0 / "
WRITE, OWN, OTHERS = "ds_write_b32 v1, v0", "ds_read_b32 v3, v1", "ds_read_b32 v3, v2"
COPY, DONE = "global_load_lds_dword v1, s[0:1]", "s_waitcnt lgkmcnt(0)"
LOADED = "global_load_dword v2, v1, s[0:1] / s_waitcnt vmcnt(0)"
RACE, OVERRUN = [("missing-barrier", "s_barrier")], [("lds-overrun", None)]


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
        (f"{OTHERS} / s_barrier / {WRITE}", [("missing-lds-wait", DONE)]),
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


@pytest.mark.parametrize(
    ("kept", "others", "outcome"),
    [
        (3, "v_mov_b32 v4, 0x10000", "checked"),
        (63, "v_mov_b32 v4, 0x10000", OVERRUN),
        (0, "v_mov_b32 v4, 0x10000", OVERRUN),
        (3, "v_mov_b32 v4, 0xf000", OVERRUN),
        (3, "v_add_u32 v4, 0x10000, v1", OVERRUN),
    ],
)
def test_lanes_that_are_parked_past_the_targets_lds_are_no_overrun(kept, others, outcome):
    choice = f"v_and_b32 v3, 63, v0 / v_cmp_gt_u32 vcc, {kept}, v3 / {others} / s_nop 0"
    assert found(f"{choice} / v_cndmask_b32 v1, v4, v1, vcc / {WRITE}") == outcome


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
        (f"{WRITE} offset:65000", {"group_segment_fixed_size": 0}, OVERRUN),
        ("s_nop 0", {"group_segment_fixed_size": 65536}, "checked"),
        ("s_nop 0", {"group_segment_fixed_size": 65540}, OVERRUN),
        (f"s_mov_b32 m0, 8192 / s_nop 0 / {COPY}", {}, OVERRUN),
        (f"v_cmpx_gt_u32 vcc, s9, v0 / {WRITE} offset:4000", {}, "incomplete"),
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


def launched(body, **launch):
    report = program(kernel(START + body)).check(Task(), LaunchOptions(**launch))
    return [(finding.id, finding.wait) for finding in report.hazards] or report.status


def test_every_workgroup_counts():
    """The workgroup's id is in s0."""
    all_but_the_first = f"s_cmp_eq_u32 s0, 0 / s_cbranch_scc1 a / {WRITE} / {DONE} / {OTHERS} / a: s_nop 0"
    assert (launched(all_but_the_first), launched(all_but_the_first, grid=(1, 1, 1))) == (RACE, "checked")
    # Only the sixth reads another wave's bytes.
    sixth = "s_cmp_eq_u32 s0, 5 / s_cselect_b32 s4, 256, 0 / v_xor_b32 v2, s4, v1"
    outcomes = [launched(f"{sixth} / {WRITE} / {OTHERS}", grid=g) for g in (None, (5, 1, 1), (8, 1, 1))]
    assert outcomes == ["incomplete", "checked", RACE]


def filling(trips, step="v_add_u32 v1, 256, v1"):
    count = f"s_add_u32 s8, s8, 1 / s_cmp_lt_u32 s8, {trips} / s_cbranch_scc1 a"
    return f"s_mov_b32 s8, 0 / a: {WRITE} / {step} / {count} / {DONE}"


def test_every_trip_counts():
    assert [found(filling(trips), threads=64) for trips in (16, 17)] == ["checked", OVERRUN]
    late = f"{filling(20, 'v_add_u32 v1, 1024, v1')} / {OTHERS} offset:{19 * 1024}"
    assert found(late, group_segment_fixed_size=20 * 1024) == RACE


def test_a_loop_of_unknown_length_is_checked_only_if_its_addresses_come_round():
    assert found(filling("s9"), threads=64, group_segment_fixed_size=512) == "incomplete"
    assert (
        found(filling("s9", "v_lshrrev_b32 v3, 6, s8 / v_lshl_add_u32 v1, v3, 8, v1"), threads=64)
        == "incomplete"
    )
    ring = "v_add_u32 v1, 256, v1 / v_and_b32 v1, 1023, v1"
    assert found(filling("s9", ring), threads=64, group_segment_fixed_size=1024) == "checked"
    assert found(filling("s9", ring), threads=64, group_segment_fixed_size=768) == OVERRUN


def test_a_race_across_the_trips_of_a_deep_loop():
    inner = f"c: {WRITE} / {DONE} / s_barrier / {OTHERS} / {DONE} / s_cbranch_scc1 c / s_barrier"
    assert found(f"a: s_nop 0 / b: s_nop 0 / {inner} / s_cbranch_vccz b / s_cbranch_vccnz a") == RACE


def test_with_no_stated_size_a_race_between_far_waves_is_not_clean():
    assert found(f"v_xor_b32 v2, 512, v1 / {WRITE} / {OTHERS}", threads=1024) == "incomplete"
    assert (
        found(f"{WRITE} / {OWN} / {WRITE} offset:1024", threads=1024, group_segment_fixed_size=2048)
        == "checked"
    )


def test_an_array_that_starts_after_the_fixed_part_needs_its_size():
    outcomes = [launched(f"{WRITE} offset:4096", dynamic_bytes=size) for size in (None, 1024, 1020, 65536)]
    assert outcomes == ["incomplete", "checked", OVERRUN, OVERRUN]
    assert launched(f"{WRITE} offset:4096 // ktui: dynamic_shared=1024") == "checked"


def test_the_verdict_says_which_addresses_it_could_not_bound():
    rules = check(kernel(f"{START}{LOADED} / {OTHERS}"), "gfx942").rules
    assert [rule.reason for rule in rules if rule.reason] == ["not for the unknown LDS address on line 8"]


@pytest.mark.parametrize("target", ["gfx803", "gfx942", "gfx1201"])
def test_lds_through_flat_pointers(target):
    source = """
        __attribute__((noinline)) void put(float *at, float value) {{ *at = value; }}
        kernel SIZE(256, 1) void k(global float *p) {{
            local float tile[256];
            put(p + TX + 256, 1), put(tile + {}, p[TX]);
            {}
            p[TX] = tile[255 - TX];
        }}"""
    barrier = (
        '__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), '
        '__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");'
    )
    outcomes = []
    for index, between in (("TX", barrier), ("TX", ""), ("2 * TX", barrier)):
        report = check(compiled(source.format(index, between), target, *KERNELS_ONLY), target)
        outcomes.append([(found.id, found.wait) for found in report.hazards] or report.status)
    assert outcomes == ["checked", RACE, OVERRUN]
