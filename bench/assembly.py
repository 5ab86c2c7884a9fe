"""Layout and checks of a large kernel, and the map of a large grid."""

import random
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Result, Skipped, median_seconds
from ktui.analysis.assembly.memory_map import Window
from ktui.model.assembly import LaunchOptions
from ktui.model.location import Location
from ktui.storage.folders import packaged_folder
from ktui.vendors.amd.isa import parse_instruction
from ktui.workbench.assembly import check_assembly, find_layouts, map_memory, open_assembly
from ktui.workbench.bench import Bench
from ktui.workbench.binary import assemble_file

INSTRUCTIONS = 30_000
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


def _analysis(bench: Bench, folder: Path, scale: int) -> Result | Skipped:
    name = f"layout and checks of {INSTRUCTIONS * scale:,} instructions"
    objdump = shutil.which("llvm-objdump-22") or shutil.which("llvm-objdump")
    if objdump is None:
        return Skipped(name, "llvm-objdump is not installed")
    source, built = folder / "large.s", folder / "large.co"
    source.write_text(unrolled_kernel(INSTRUCTIONS * scale))
    if errors := assemble_file(bench, Location(str(source)), Location(str(built))).errors:
        raise RuntimeError(errors[0])

    def analyse() -> None:
        parse_instruction.cache_clear()
        file = open_assembly(bench, Location(str(source)))
        check_assembly(file)
        assert all(access.addresses for access in find_layouts(file)[0].accesses)

    baseline = median_seconds(
        lambda: subprocess.run([objdump, "-d", built], stdout=subprocess.DEVNULL, check=True), 3
    )
    return Result(name, median_seconds(analyse, 3), "llvm-objdump -d", baseline, "within", 5)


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
        yield _analysis(bench, Path(folder), scale)
        yield _map(bench, scale)
