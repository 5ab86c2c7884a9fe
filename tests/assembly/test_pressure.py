import re

import pytest

from corpus.matrix_kernels import KERNELS_ONLY, matrix_kernel
from ktui.analysis.assembly.pressure import counts_at, peak_of, per_thread, relief_for, values_at
from ktui.model.task import Task
from tests.assembly.sources import SAMPLES, compiled, kernel, program
from tests.binary.objects import SAXPY, cubin, saved
from tests.support.screen import running

IF, END = "s_and_saveexec_b64 s[4:5], vcc", "s_or_b64 exec, exec, s[4:5]"


def pressure_of(text):
    read = program(text)
    return read.pressure(read.kernels[0], Task())


def test_a_value_lives_from_its_write_to_its_last_use():
    body = "v_mov_b32 v1, 1 / v_accvgpr_write_b32 a0, v1 / v_add_u32 v2, v0, v1 / s_mov_b32 s9, 0"
    found = pressure_of(kernel(f"{body} / v_accvgpr_read_b32 v3, a0 / v_add3_u32 v2, v2, v3, s9"))
    counts = [counts_at(found, index) for index in range(7)]
    assert counts == [(2, 0, 0), (2, 1, 0), (2, 1, 0), (1, 1, 1), (2, 0, 1), (2, 0, 1), (0, 0, 0)]
    assert [(v.registers, v.definitions) for v in values_at(found, peak_of(found))] == [
        ("v0", ()),
        ("v1", (0,)),
        ("a0", (1,)),
    ]


def test_a_value_of_a_loop_has_both_its_definitions_and_lives_all_round():
    body = (
        "v_mov_b32 v1, 0 / a: s_nop 0 / v_add_u32 v1, 1, v1 / s_nop 1 / s_cbranch_scc1 a / s_endpgm / s_nop 2"
    )
    found = pressure_of(kernel(body))
    assert [(value.registers, value.definitions) for value in values_at(found, 1)] == [("v1", (0, 2))]
    assert (counts_at(found, 3), counts_at(found, 6)) == ((1, 0), None)


def test_a_register_that_is_filled_lane_by_lane_is_not_live_from_the_start():
    found = pressure_of(kernel("s_nop 0 / v_writelane_b32 v5, s0, 0 / v_readlane_b32 s1, v5, 0"))
    assert per_thread(found) == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("first", "second", "is_kept"),
    [
        ("v_cvt_f16_f32 v2, v0", "v_fma_mixhi_f16 v2, v0, v0, v0", True),
        ("ds_read_u16_d16_hi v2, v0", "ds_read_u16_d16 v2, v0", True),
        ("v_cvt_pk_fp8_f32 v2, v0, v0", "v_cvt_pk_fp8_f32 v2, v0, v0 op_sel:[0,0,1]", True),
        ("v_cvt_sr_fp8_f32 v2, v0, v0", "v_cvt_sr_fp8_f32 v2, v0, v0 op_sel:[0,0,1,0]", True),
        ("v_mov_b32 v2, 0", "v_cvt_f16_f32_sdwa v2, v0 dst_sel:WORD_1", True),
        ("v_mov_b32 v2, 0", "v_fma_f16 v2, v0, v0, v0 op_sel:[0,0,0,1]", True),
        ("v_mov_b32 v2, 0", f"{IF} / v_mov_b32 v2, 1 / {END}", True),
        (
            "v_mov_b32 v2, 0",
            f"{IF} / v_mov_b32 v2, 1 / s_xor_b64 exec, exec, s[4:5] / v_mov_b32 v2, 2 / {END}",
            False,
        ),
        ("v_mov_b32 v2, 0", "v_cvt_f16_f32_sdwa v2, v0 dst_sel:WORD_1 dst_unused:UNUSED_PAD", False),
        ("v_mov_b32 v2, 0", "v_fma_mixlo_f16 v2, v0, v0, v0 / v_fma_mixhi_f16 v2, v0, v0, v0", False),
        ("v_mov_b32 v2, 0", "v_fma_mixlo_f16 v2, v0, v0, v0 / v_cvt_f32_f16 v2, v2", False),
    ],
)
def test_a_write_of_a_part_keeps_the_rest_alive(first, second, is_kept):
    found = pressure_of(kernel(f"{first} / s_nop 0 / {second} / ds_write_b32 v0, v2"))
    assert per_thread(found)[1] == 1 + is_kept


def test_waves_wait_for_the_size_of_dynamic_shared_memory(ktui, tmp_path):
    def waves(path, *flags):
        (found,) = ktui("registers", path, "--json", *flags).json["kernels"]
        return (
            "unknown" if found["needs_dynamic_shared"] else found["next_wave"] and found["next_wave"]["waves"]
        )

    source, built = tmp_path / "k.amdgcn", tmp_path / "k.hsaco"
    text = kernel("ds_write_b32 v0, v0", next_free_vgpr=200, group_segment_fixed_size=0)
    source.write_text(text.replace(".vgpr_count: 8", ".vgpr_count: 200"))
    assert ktui("asm", source, "-o", built).status == 0
    assert [waves(built), waves(source), waves(built, "--dynamic-shared", "8K")] == ["unknown", "unknown", 8]
    # Two blocks fill the LDS, whatever their registers.
    (tmp_path / "k.json").write_text('{"name": "k", "shared": 32768, "num_warps": 4}')
    assert (waves(built), waves(source)) == (None, None)


@pytest.mark.parametrize(
    ("registers", "allowed", "waves"), [(130, 128, (12, 16)), (264, 256, (4, 8)), (64, 0, 0)]
)
def test_what_gains_a_wave(registers, allowed, waves):
    relief = relief_for(pressure_of(kernel("s_nop 0", next_free_vgpr=registers)))
    assert (
        (relief.registers, (relief.now.waves, relief.then.waves)) == (allowed, waves)
        if allowed
        else not relief
    )


@pytest.mark.parametrize("target", ["gfx90a", "gfx942"])
def test_the_peak_is_near_what_llvm_allocates_and_its_spills_are_found(target):
    source = matrix_kernel(1, target)
    found = pressure_of(compiled(source, target, *KERNELS_ONLY))
    assert 0.7 * found.allocated <= max(per_thread(found)) <= found.allocated
    assert not found.spills
    starved = compiled(
        source.replace("kernel SIZE", "kernel __attribute__((amdgpu_num_vgpr(16))) SIZE"),
        target,
        *KERNELS_ONLY,
    )
    marked = [
        number
        for number, line in enumerate(starved.split("\n"), 1)
        if re.search("Folded (Spill|Reload)", line)
    ]
    found = pressure_of(starved)
    assert marked and [found.places[index] for index in found.spills] == marked


def test_a_code_object_has_the_pressure_of_its_source(ktui):
    source, built = (
        ktui("registers", path, "--json").json["kernels"][0] for path in (SAXPY.with_suffix(".s"), SAXPY)
    )
    assert source["peak"]["live"] == built["peak"]["live"]
    assert [value["registers"] for value in source["values"]] == [
        value["registers"] for value in built["values"]
    ]
    assert ktui("registers", SAXPY, "--at", "1").status == 2


def test_sass_has_nvdisasms_live_ranges(ktui, tmp_path):
    (found,) = ktui("registers", saved(tmp_path, cubin(), "k.cubin"), "--all", "--json").json["kernels"]
    texts = {row["address"]: row["instruction"] for row in found["instructions"]}
    general = [value for value in found["values"] if value["registers"].startswith("R")]
    assert (
        sum(value["count"] for value in general) == found["peak"]["live"]["registers"] <= found["allocated"]
    )
    for value in general:
        first = re.search(r"\d+", value["registers"])[0]
        assert value["defined_at"] and (value["count"] > 1 or f" R{first}," in texts[value["defined_at"][0]])


async def test_the_assembly_pane_goes_to_the_peak_and_to_a_definition(bench):
    async with running(bench, SAMPLES / "transpose.s", size=(80, 24)) as driver:
        await driver.see("checked")
        await driver.press("M")
        await driver.see("▸ 52   7v   8s")
        await driver.press(*"]]]]")
        await driver.see("7 VGPRs, 8 SGPRs at line 52")
        await driver.press("enter")
        await driver.see("▸ 41   2v")


async def test_the_binary_pane_does_the_same_for_sass(bench, tmp_path):
    async with running(bench, saved(tmp_path, cubin(), "k.cubin"), size=(120, 30)) as driver:
        await driver.see("instructions")
        await driver.press("M")
        await driver.until(lambda: re.search(r"▸ *[0-9a-f]+ +\d+R +\d+UR", driver.text()))
        await driver.press("[")
        await driver.see("defined at")
