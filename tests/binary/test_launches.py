import json
import struct

import pytest

from ktui.workbench.binary.survey import summarise
from tests.assembly.sources import kernel
from tests.binary import objects
from tests.binary.objects import assembled, cubin, kernel_source, saved, subject_of
from tests.support.screen import running

CUDA = b"""extern __shared__ float s[];
extern "C" __global__ void k(float *p) { s[threadIdx.x] = *p; __syncthreads(); *p = s[3]; }
extern "C" __global__ void plain(float *p) { p[threadIdx.x] = __shfl_xor_sync(~0, *p, 1); }"""


@pytest.fixture
def dynamic(bench, tmp_path):
    return saved(
        tmp_path, assembled(bench, kernel("ds_write_b32 v0, v0", group_segment_fixed_size=0)), "k.hsaco"
    )


def figures(ktui, *arguments):
    found = ktui("binary", *arguments, "--json").json["objects"][0]["kernels"][0]
    return found["lds_bytes"], found["dynamic_lds"], found["occupancy"] and found["occupancy"]["fraction"]


def test_dynamic_lds_is_unknown_until_it_is_given(ktui, dynamic):
    assert figures(ktui, dynamic) == (None, True, None)
    assert "dynamic LDS" in ktui("binary", dynamic).stdout
    assert figures(ktui, dynamic, "--dynamic-shared", "64K") == (65536, True, 0.125)
    assert figures(ktui, dynamic, "--dynamic-shared=4 KiB", "--threads=128", "--registers=256")[2] == 0.25
    assert ktui("binary", dynamic, "--dynamic-shared", "much").status == 2


def test_tritons_cache_gives_the_launch(ktui, dynamic):
    dynamic.with_suffix(".json").write_text(
        json.dumps({"name": "k", "shared": 32768, "num_warps": 2, "more": 1})
    )
    assert figures(ktui, dynamic) == figures(ktui, dynamic.parent) == (32768, True, 0.125)
    dynamic.with_suffix(".json").write_text("[1]")
    assert figures(ktui, dynamic) == (None, True, None)


@pytest.mark.parametrize(
    ("target", "body", "is_dynamic"),
    [
        ("gfx942", "ds_read_b32 v1, v0", True),
        ("gfx942", "s_nop 0\nds_bpermute_b32 v1, v0, v2\ns_nop 0\nds_swizzle_b32 v1, v0", False),
        ("gfx942", "v_mov_b32 v1, 0xd86c0000\nglobal_load_dword v216, v[0:1], off", False),
        ("gfx1100", "s_nop 0\nds_load_b32 v1, v0", True),
        ("gfx1100", "s_nop 0\nds_bpermute_b32 v1, v0, v2", False),
    ],
)
def test_only_real_lds_instructions_make_it_dynamic(bench, target, body, is_dynamic):
    subject = subject_of(assembled(bench, kernel_source(target, body)))
    assert summarise(subject, subject.code.kernels[0]).has_dynamic_lds == is_dynamic


def test_a_cubins_dynamic_shared_memory_and_padding(bench):
    subject = subject_of(cubin(source=CUDA))
    found = {function.name: summarise(subject, function) for function in subject.code.kernels}
    assert (found["k"].usage.lds_bytes, found["k"].occupancy) == (None, None)
    assert (found["plain"].usage.lds_bytes, found["plain"].occupancy.fraction) == (0, 1)
    for listing in objects.listings_of(bench, cubin(source=CUDA)):
        texts = [instruction.text for instruction in listing.instructions]
        assert sum(listing.mix().values()) == texts.index("EXIT") + 1 < len(texts)


def test_a_fatbin_with_only_ptx_says_so(ktui, tmp_path):
    entry = struct.pack("<HHIQI8xI8xQ8xQ", 1, 0x101, 64, 8, 0, 80, 0x11, 0) + b".version"
    path = saved(tmp_path, struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry, "k.fatbin")
    assert "only PTX for compute_80" in ktui("binary", path).stdout


def test_code_that_does_not_decode_is_an_error(ktui, bench, tmp_path):
    source = kernel_source("gfx942", ".long 0xffffffff, 0xffffffff").replace("s_endpgm", "")
    path = saved(tmp_path, assembled(bench, source))
    for command in ("binary", "disasm"):
        outcome = ktui(command, path)
        assert (outcome.status, "none of the code of k decodes" in outcome.stderr) == (2, True)


def test_asm_and_binary_warn_of_overruns(ktui, tmp_path):
    body = "v_lshlrev_b32 v200, 2, v0 / ds_write_b32 v200, v0"
    (tmp_path / "k.s").write_text(kernel(body, group_segment_fixed_size=256))
    for command, name in (("asm", "k.s"), ("binary", "k.co")):
        registers, lds = ktui(command, tmp_path / name, "--json").json["warnings"]
        assert "v200" in registers and "byte 1,023" in lds


async def test_the_pane_tries_a_size(bench, dynamic):
    async with running(bench, dynamic) as driver:
        await driver.see("depends on the dynamic size")
        await driver.press("O")
        await driver.answer("64K")
        await driver.see("occupancy 12%")
