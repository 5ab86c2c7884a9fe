import numpy as np
import pytest

from corpus.matrix_kernels import KERNELS_ONLY
from ktui.analysis.assembly.banks import contended_segments, extent, find_fixes
from ktui.analysis.assembly.footprint import bytes_used, coalescing
from ktui.analysis.assembly.memory_map import Window
from ktui.model.assembly import LaunchOptions
from ktui.model.location import Location
from ktui.workbench.assembly import find_layouts, map_memory, open_assembly
from ktui.workbench.assembly.layouts import verdict_span
from tests.assembly.sources import SAMPLES, accesses, by_thread, compiled

KERNEL = """
kernel SIZE(16, 8) void k(global float *out, unsigned n, unsigned pitch, global unsigned *table) {
    local float tile[4096];
    volatile local float *lds = tile;
    unsigned t = TY * 16 + TX;
    lds[(TX ^ TY) * 33 + t / 5] = 1;
    lds[t % n + t / n * 64] = 2;
    if (t % 3 == 1) lds[TX > 7 ? t * 2 : 900 - t] = 3;
    #pragma nounroll
    for (unsigned i = 0; i < pitch; i++) lds[(t + i * 130) & 1023] = 4;
    lds[table[t]] = 5;
    out[(unsigned long)(GY * 8 + TY) * pitch + GX * 16 + TX] = lds[7];
}
"""


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx1030", "gfx1201", "gfx1250"])
def test_compiled_addresses_equal_their_closed_forms(target):
    code = compiled(KERNEL, target)
    unknown = accesses(code)[1]
    assert unknown.addresses is None
    launch = {"arguments": {unknown.needs[0]: 7, "arg@12": 5000}, "iteration": 3, "workgroup": (3, 700, 0)}
    found = accesses(code, **launch)
    threads = range(128)
    expected = [
        {t: ((t % 16 ^ t // 16) * 33 + t // 5) * 4 for t in threads},
        {t: (t % 7 + t // 7 * 64) * 4 for t in threads},
        {t: (t * 2 if t % 16 > 7 else 900 - t) * 4 for t in threads if t % 3 == 1},
        {t: (t + 390 & 1023) * 4 for t in threads},
        dict.fromkeys(threads, 28),
    ]
    known = [by_thread(access) for access in found if access.addresses]
    assert all(addresses in known for addresses in expected)
    assert ["loads on line" in access.reason for access in found if access.reason] == [True]
    store = accesses(code, space="global", **launch)[-1]
    assert by_thread(store) == {t: ((5600 + t // 16) * 5000 + 48 + t % 16) * 4 for t in threads}


@pytest.mark.parametrize(
    ("target", "instruction", "stride", "ways"),
    [
        ("gfx942", "ds_read_b32 v2, v1", 4, 1),
        ("gfx942", "ds_read_b32 v2, v1", 0, 1),
        ("gfx942", "ds_add_u32 v1, v2", 0, 32),
        ("gfx942", "ds_read_b32 v2, v1", 8, 2),
        ("gfx950", "ds_read_b32 v2, v1", 256, 64),
        ("gfx942", "ds_read_b64 v[2:3], v1", 128, 16),
        ("gfx942", "ds_read_b128 v[4:7], v1", 16, 1),
        ("gfx942", "ds_read_b128 v[4:7], v1", 32, 2),
        ("gfx950", "ds_read_b128 v[4:7], v1", 256, 16),
        ("gfx1250", "ds_load_b32 v2, v1", 8, 1),
    ],
)
def test_bank_conflicts(target, instruction, stride, ways):
    (access,) = accesses(f"v_mul_u32_u24 v1, {stride}, v0 / {instruction}", target)
    assert access.conflict_ways == ways
    assert bool(access.banks.assumed) == (target == "gfx1250" or "add" in instruction)


def test_wide_reads_use_the_measured_phases():
    # Lanes 0 and 20 share a phase on gfx942, but not on gfx1201.
    code = "s_mov_b32 exec_lo, 0x100001 / s_mov_b32 exec_hi, 0"
    code += " / v_lshlrev_b32 v1, 7, v0 / ds_read_b128 v[4:7], v1"
    assert [accesses(code, target)[0].conflict_ways for target in ("gfx942", "gfx1201")] == [2, 1]


def test_the_fixes_for_a_transpose():
    found = accesses((SAMPLES / "transpose.s").read_text().replace(" / ", "/"))
    (read,) = [access for access in found if access.marked]
    assert read.formula == "4*tid.y + 128*tid.x"
    assert [(fix.description, fix.ways, fix.other_ways) for fix in find_fixes(read, found)] == [
        ("pad each row of 128 bytes to 132", 1, 1),
        ("address ^= ((address >> 7) & 31) << 2", 1, 1),
    ]


def test_segments():
    apart, together = accesses(
        "v_lshlrev_b32 v1, 11, v0 / ds_load_b32 v2, v1 / ds_load_b32 v2, v0",
        "gfx1250",
        workgroup_size=(64, 1, 1),
    )
    assert (contended_segments(apart), contended_segments(together)) == ({}, {0: [0, 1]})


LOADED = "global_load_dword v9, v0, s[0:1] offset:0 / v_mov_b32 v1, 4 / v_readfirstlane_b32 s8, v9 / "


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("v_sin_f32 v1, v0", "v_sin_f32 on line 1"),
        ("s_mov_b32 exec_lo, v0 / v_sin_f32 v1, v0", "v_sin_f32"),
        ("s_mov_b32 s8, v0 / v_mov_b32 v1, s8", "s_mov_b32 on line 1"),
        ("s_nop 0", "v1, which nothing has set"),
        (LOADED + "s_cmp_eq_u32 s8, 0 / s_cbranch_scc1 a / v_mov_b32 v1, 8 / a:", "branch on line 5"),
        (
            LOADED + "v_cmp_eq_u32 vcc, 0, v9 / s_and_saveexec_b64 s[4:5], vcc / "
            "v_mov_b32 v1, 8 / s_mov_b64 exec, s[4:5]",
            "lane mask",
        ),
        (
            "v_mov_b32 v1, 0 / s_mov_b32 s8, 1 / a: v_add_u32 v1, 4, v1 / "
            "s_add_u32 s8, s8, 2 / s_cmp_eq_u32 s8, 0 / s_cbranch_scc0 a",
            "limit",
        ),
        ("v_mov_b32 v1, 0 / a: s_branch a", "No path"),
    ],
)
def test_unknown_addresses_say_why(code, reason):
    (access,) = accesses(f"{code} / ds_read_b32 v2, v1")
    assert (access.addresses, access.conflict_ways) == (None, None)
    assert reason in access.reason


@pytest.mark.parametrize(
    ("pattern", "source"),
    [
        ("swizzle(SWAP,4)", lambda t: t ^ 4),
        ("swizzle(REVERSE,8)", lambda t: t ^ 7),
        ("swizzle(BROADCAST,16,3)", lambda t: t & ~15 | 3),
        ("swizzle(QUAD_PERM,1,1,3,0)", lambda t: t & ~3 | (1, 1, 3, 0)[t % 4]),
        ('swizzle(BITMASK_PERM,"01pip")', lambda t: t & ~24 ^ 2 | 8),
        ("0x041f", lambda t: t ^ 1),
    ],
)
def test_swizzles(pattern, source):
    (access,) = accesses(f"ds_swizzle_b32 v1, v0 offset:{pattern} / ds_read_u8 v2, v1")
    assert by_thread(access) == {t: source(t) for t in range(256)}


def test_each_wave_takes_its_own_branch():
    code = "v_readfirstlane_b32 s8, v0 / v_mov_b32 v1, 4 / s_cmp_eq_u32 s8, 0"
    code += " / s_cbranch_scc1 a / v_mov_b32 v1, 8 / a: ds_read_b32 v2, v1"
    assert by_thread(accesses(code, workgroup_size=(100, 1, 1))[0]) == {
        t: 4 if t < 64 else 8 for t in range(100)
    }


def test_a_pointer_is_found_without_metadata():
    code = "s_load_dwordx2 s[4:5], s[0:1], 8 / v_lshlrev_b32 v1, 3, v0 / global_load_dword v2, v1, s[4:5]"
    (access,) = accesses(code, space="global")
    assert access.addresses.buffer == "arg@8"
    assert {(wave.lines, wave.efficiency) for wave in coalescing(access, 128)} == {(4, 0.5)}


TENSOR_KERNEL = """
typedef int i4 __attribute__((ext_vector_type(4)));
typedef int i8 __attribute__((ext_vector_type(8)));
kernel SIZE(64, 1) void k(global short *in, unsigned pitch, unsigned height) {
    unsigned wave = __builtin_amdgcn_readfirstlane(TX / 32);
    unsigned long start = (unsigned long)(in + (GY * 16 + wave * 8) * pitch + GX * 64);
    // Tiles of 64 by 8 halves; in LDS, 16 bytes follow each 128.
    i4 where = {1, wave * 2048, start, start >> 32 | 1u << 31};
    int format = 1 << 16 | 1 << 20 | 4 << 22 | 3 << 25;
    i8 shape = {format, 64 << 16, height << 16, height >> 16 | 64 << 16, 8, pitch, 0, 0};
    __builtin_amdgcn_tensor_load_to_lds_d2(where, shape, 0);
}
"""


def test_tensor_copies_follow_their_descriptor(bench, tmp_path):
    (tmp_path / "k.s").write_text(compiled(TENSOR_KERNEL, "gfx1250"))
    file = open_assembly(bench, Location(str(tmp_path / "k.s")))
    source, tile = find_layouts(file)[0].accesses
    assert (source.needs, source.addresses) == (("arg@8",), None)
    assert (tile.formula.endswith("144*row, 8 rows of 128 B"), tile.conflict_ways) == (True, 1)
    assert (extent(tile), bytes_used(tile)) == ((0, 2048 + 7 * 144 + 128), 2048)

    layout = find_layouts(file, LaunchOptions(grid=(4, 2, 1), arguments={"arg@8": 256, "arg@12": 8}))[0]
    source = layout.accesses[0]
    assert by_thread(source) == {0: 0, 32: 8 * 512}
    assert {(wave.lines, wave.efficiency) for wave in coalescing(source, 64)} == {(16, 1)}
    drawn = map_memory(file, layout, source).draw(Window(512, 64, 1, 0, 0, 32, 8))
    rows, columns = np.mgrid[:32, :8]
    assert (drawn.owners == rows // 16 * 4 + columns // 2).all()

    layout = find_layouts(file, LaunchOptions(arguments={"arg@8": 256, "arg@12": 3}))[0]
    assert [bytes_used(access) for access in layout.accesses] == [2 * 3 * 128, 2048]


def tile_map(bench, **launch):
    file = open_assembly(bench, Location(str(SAMPLES / "tiled_load.s")))
    (layout,) = find_layouts(file, LaunchOptions(**launch))
    return map_memory(file, layout, layout.accesses[0])


def test_a_million_workgroups_are_drawn_from_the_view(bench):
    memory = tile_map(bench)
    assert (memory.count, memory.natural_pitch()) == (2**20, 2**18)
    tile = memory.draw(Window(2**18, 128, 8, top=1001, left=1501, height=6, width=8))
    rows, columns = np.mgrid[1001:1007, 1501:1509] // 2
    assert (tile.owners == rows * 1024 + columns).all()
    assert (tile.exact, tile.workgroups, tile.overlaps.any()) == (True, 20, False)
    assert not memory.draw(Window(2**18, 2**13, 2**10, 0, 0, 16, 32)).exact


def test_overlaps_stand_out(bench):
    # Two tiles of 64 columns do not fit rows of 96, so the second runs into the next row.
    tile = tile_map(bench, grid=(2, 1, 1), arguments={"columns": 96}).draw(Window(384, 128, 1, 0, 0, 2, 3))
    assert tile.overlaps.tolist() == [[False, False, False], [True, False, False]]


@pytest.mark.parametrize(
    ("target", "instruction", "address", "ways", "is_assumed"),
    [
        (
            "gfx942",
            "ds_write_b128 v1, v[4:7]",
            "v_lshrrev_b32 v1, 3, v0 / v_add_lshl_u32 v1, v1, v0, 4",
            1,
            False,
        ),
        (
            "gfx942",
            "ds_read_b128 v[4:7], v1",
            "v_lshrrev_b32 v1, 3, v0 / v_add_lshl_u32 v1, v1, v0, 4",
            2,
            False,
        ),
        ("gfx950", "ds_write_b64 v1, v[4:5]", "v_lshlrev_b32 v1, 4, v0", 2, False),
        ("gfx950", "ds_write_b64 v1, v[4:5]", "v_lshlrev_b32 v1, 7, v0", 16, False),
        ("gfx950", "ds_read_b96 v[4:6], v1", "v_lshlrev_b32 v1, 7, v0", 8, False),
        ("gfx950", "ds_write_b32 v1, v4", "v_lshlrev_b32 v1, 2, v0", 1, True),
    ],
)
def test_stores_and_narrow_paths_have_their_own_phases(target, instruction, address, ways, is_assumed):
    (access,) = accesses(f"{address} / {instruction}", target)
    assert (access.conflict_ways, bool(access.banks.assumed)) == (ways, is_assumed)
    marks = [verdict_span(None, access, brief)[0] for brief in (False, True)]
    assert ("assumed" in marks[0], "≈" in marks[1]) == (is_assumed, is_assumed)


@pytest.mark.parametrize("target", ["gfx908", "gfx942", "gfx1100"])
def test_a_kernel_that_reads_tid_y_has_no_figure_without_its_shape(target):
    body = "local float t[16][32]; t[TY][TX] = p[TX]; SYNC(); p[TX] = t[TX][TY];"
    source = f"kernel void k(global float *p) {{ {body} }}"
    output = compiled(source, target, *KERNELS_ONLY)
    assert [(a.conflict_ways, "shape" in a.reason) for a in accesses(output)] == [(None, True)] * 2
    assert "tid.y" in accesses(output)[0].formula
    assert [access.conflict_ways for access in accesses(output, workgroup_size=(16, 16, 1))] == [2, 16]
    assert all(
        access.addresses for access in accesses(compiled(source.replace("TY", "1"), target, *KERNELS_ONLY))
    )
