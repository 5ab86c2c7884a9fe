"""Layout and checks of a large kernel, and the map of a large grid."""

import itertools
import random
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Result, Skipped, median_seconds
from ktui.analysis.assembly.memory_map import Window
from ktui.model.assembly import LaunchOptions, SourceOptions
from ktui.model.location import Location
from ktui.storage.folders import packaged_folder
from ktui.vendors.amd.isa import parse_instruction
from ktui.workbench.assembly import check_assembly, find_layouts, map_memory, open_assembly
from ktui.workbench.bench import Bench
from ktui.workbench.binary import assemble_file

INSTRUCTIONS = 30_000
_LOOPS = 1500
_GFX942 = """.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
// ktui: workgroup=256
.globl k
k:
{body}
s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
.amdhsa_user_sgpr_kernarg_segment_ptr 1
.amdhsa_next_free_vgpr 256
.amdhsa_next_free_sgpr 16
.amdhsa_accum_offset 128
.amdhsa_group_segment_fixed_size 8192
.end_amdhsa_kernel
"""
_SAMPLES = packaged_folder("samples") / "assembly"


def unrolled_kernel(instructions: int) -> str:
    """An attention-like main loop in mode 2, with about the mix of ROCm/aiter's largest kernels."""
    chance = random.Random(0)
    lines = ["s_mov_b32 s8, 0", "v_mul_u32_u24 v4, 144, v0", "s_wait_alu depctr_va_vdst(0)", "again:"]
    while len(lines) < instructions:
        tile, sums = 16 + 16 * chance.randrange(4), 80 + 8 * chance.randrange(8)
        lines += [
            f"ds_load_b128 v[{r}:{r + 3}], v4 offset:{16 * chance.randrange(2048)}"
            for r in range(tile, tile + 16, 4)
        ]
        for _ in range(16):
            a, b = 144 + 4 * chance.randrange(24), 241 + chance.randrange(3)
            lines.append(chance.choice((f"v_exp_f32 v{a}, v{a}", f"v_fma_f32 v{a}, v{a}, s9, v{b}")))
        lines += [
            "s_wait_dscnt 0",
            "v_wmma_f32_16x16x32_bf16 " + ", ".join(f"v[{r}:{r + 7}]" for r in (sums, tile, tile + 8, sums)),
        ]
        lines += ["s_add_co_u32 s10, s10, 64", "s_setprio 1", "s_barrier_signal -1", "s_barrier_wait -1"]
    lines += ["s_add_co_u32 s8, s8, 1", "s_cmp_lt_u32 s8, s4", "s_cbranch_scc0 done"]
    lines += ["s_add_pc_i64 again-done", "done:", "s_endpgm"]
    return (_SAMPLES / "hazard_gfx1250.s").read_text().replace("    s_endpgm", "\n".join(lines))


def matrix_kernel(instructions: int) -> str:
    """An unrolled GEMM for gfx942, whose waves exchange tiles through a double buffer."""
    lines = ["v_lshlrev_b32 v1, 4, v0", "v_xor_b32 v2, 1024, v1", "s_mov_b64 s[4:5], s[0:1]"]
    for step in itertools.count():
        half = 4096 * (step % 2)
        lines += [f"global_load_dwordx4 v[4:7], v1, s[4:5] offset:{step % 256 * 16}", "s_waitcnt vmcnt(0)"]
        lines += [f"ds_write_b128 v1, v[4:7] offset:{half}", "s_waitcnt lgkmcnt(0)", "s_barrier"]
        lines += [f"ds_read_b64 v[{r}:{r + 1}], v2 offset:{half + r % 4 * 4}" for r in range(8, 24, 2)]
        lines += ["s_waitcnt lgkmcnt(0)", "s_add_u32 s6, s6, 64"]
        for tile in range(32):
            sums, a, b = f"a[{4 * tile}:{4 * tile + 3}]", 8 + tile % 4 * 2, 16 + tile // 8 * 2
            lines.append(f"v_mfma_f32_16x16x16_f16 {sums}, v[{a}:{a + 1}], v[{b}:{b + 1}], {sums}")
        if len(lines) >= instructions:
            break
    return _GFX942.format(body="\n".join(lines))


def overlapping_loops(count: int) -> str:
    steps = (
        f"L{n}: global_load_dword v{n % 100 + 2}, v0, s[0:1]\ns_cbranch_scc1 L{n // 2}\ns_waitcnt vmcnt(0)\n"
        "ds_read_b32 v1, v0\ns_waitcnt lgkmcnt(0)"
        for n in range(count)
    )
    return _GFX942.format(body="\n".join(steps))


def _seconds_to_analyse(bench: Bench, source: Path) -> float:
    def analyse() -> None:
        parse_instruction.cache_clear()
        file = open_assembly(bench, Location(str(source)), SourceOptions(assembles_at_once=True))
        assert not check_assembly(file).gaps
        assert all(access.addresses for access in find_layouts(file)[0].accesses if access.space == "lds")

    return median_seconds(analyse, 3)


def _analysis(bench: Bench, source: Path, text: str, name: str) -> Result | Skipped:
    objdump = shutil.which("llvm-objdump-22") or shutil.which("llvm-objdump")
    if objdump is None:
        return Skipped(name, "llvm-objdump is not installed")
    built = source.with_suffix(".co")
    source.write_text(text)
    if errors := assemble_file(bench, Location(str(source)), Location(str(built))).errors:
        raise RuntimeError(errors[0])
    baseline = median_seconds(
        lambda: subprocess.run([objdump, "-d", built], stdout=subprocess.DEVNULL, check=True), 3
    )
    return Result(name, _seconds_to_analyse(bench, source), "llvm-objdump -d", baseline, "within", 5)


def _growth(bench: Bench, source: Path, scale: int) -> Result:
    def seconds(count: int) -> float:
        source.write_text(overlapping_loops(count))
        return _seconds_to_analyse(bench, source)

    name = f"layout and checks of {_LOOPS * scale:,} overlapping loops"
    return Result(
        name, seconds(_LOOPS * scale), "a tenth of them", seconds(_LOOPS * scale // 10), "within", 12
    )


def _map(bench: Bench, scale: int) -> Result:
    file = open_assembly(bench, Location(str(_SAMPLES / "tiled_load.s")))

    def view_seconds(grid: tuple[int, int, int]) -> float:
        (layout,) = find_layouts(file, LaunchOptions(grid=grid))
        memory = map_memory(file, layout, layout.accesses[0])
        return median_seconds(lambda: memory.draw(Window(2**18, 64, 4, 40, 40, 40, 90)))

    name = f"a view of the map of {2**20 * scale:,} workgroups"
    return Result(
        name, view_seconds((1024, 1024 * scale, 1)), "of 4,096", view_seconds((64, 64, 1)), "within", 2
    )


def measure(scale: int) -> Iterator[Result | Skipped]:
    with Bench() as bench, tempfile.TemporaryDirectory() as folder:
        count = INSTRUCTIONS * scale
        for target, kernel in (("gfx1250", unrolled_kernel), ("gfx942", matrix_kernel)):
            name = f"layout and checks of {count:,} {target} instructions"
            yield _analysis(bench, Path(folder, f"{target}.s"), kernel(count), name)
        yield _growth(bench, Path(folder, "loops.s"), scale)
        yield _map(bench, scale)
