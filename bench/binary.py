"""The Binary pane: start-up, a large object, a huge library, and scrolling."""

import asyncio
import re
import shutil
import statistics
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Result, Skipped, against_a_trivial_app, median_seconds, seconds_until_shown
from ktui.vendors.amd.binary.bundles import PLAIN
from ktui.workbench.bench import Bench
from tests.binary import objects
from tests.support.screen import running
from tests.support.terminal import KTUI, Terminal

_MB = 10**6
_BODY = """
.rept 128
v_fma_f32 v1, v2, v3, v[\\+ % 200]
s_add_u32 s4, s5, 0x1234 + \\+
ds_read_b128 v[4:7], v1 offset:\\+ % 4096
v_add_f32_e32 v1, v2, v3
s_waitcnt lgkmcnt(0)
.endr
"""
_BODY_BYTES = 32
_ARGUMENTS = "".join(
    f"      - {{.name: a{n}, .offset: {8 * n}, .size: 8, .value_kind: by_value}}\n" for n in range(12)
)
_FIRST_INSTRUCTION = "v_fma_f32"


def make_object(bench: Bench, kernels: int, code_bytes: int) -> bytes:
    """Kernels of equal size, with mangled names and a dozen arguments each."""
    block = objects.subject_of(objects.assembled(bench, objects.kernel_source("gfx942", _BODY))).code
    words = block.code(block.kernels[0])[:-4]
    code = (words * (code_bytes // kernels // len(words) + 1))[
        : code_bytes // kernels // _BODY_BYTES * _BODY_BYTES
    ]
    names = [f"_ZN5bench6kernelILi{number}EEEvPfi" for number in range(kernels)]
    with tempfile.NamedTemporaryFile() as included:
        included.write(code)
        included.flush()
        source = '.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\n' + "".join(
            f'.text\n.globl {name}\n.p2align 8\n.type {name}, @function\n{name}:\n.incbin "{included.name}"\n'
            f"s_endpgm\n.rodata\n.p2align 6\n.amdhsa_kernel {name}\n.amdhsa_next_free_vgpr 200\n"
            ".amdhsa_next_free_sgpr 16\n.amdhsa_accum_offset 200\n.end_amdhsa_kernel\n"
            for name in names
        )
        entries = "".join(
            f"  - .name: {name}\n    .symbol: {name}.kd\n    .kernarg_segment_size: 96\n"
            "    .kernarg_segment_align: 8\n    .group_segment_fixed_size: 0\n"
            "    .private_segment_fixed_size: 0\n    .max_flat_workgroup_size: 256\n    .wavefront_size: 64\n"
            f"    .vgpr_count: 200\n    .sgpr_count: 22\n    .args:\n{_ARGUMENTS}"
            for name in names
        )
        metadata = f"amdhsa.version: [1, 2]\namdhsa.kernels:\n{entries}"
        return objects.assembled(
            bench, f"{source}.amdgpu_metadata\n---\n{metadata}...\n.end_amdgpu_metadata\n"
        )


def make_library(folder: Path, member: bytes, size: int) -> Path:
    """Bundles of seven objects in a .hip_fatbin. All but the first object are holes in the file."""
    identifier = b"hipv4-amdgcn-amd-amdhsa--gfx942"
    slot = len(member) + -len(member) % 4096
    entries = (
        struct.pack("<3Q", 4096 + n * slot, len(member), len(identifier)) + identifier for n in range(7)
    )
    head, step = PLAIN + struct.pack("<Q", 7) + b"".join(entries), 4096 + 7 * slot
    path = objects.library(folder, b"\0")
    elf = objects.subject_of(path.read_bytes()).code.elf
    start, count = 2**20, -(-size // step)
    with path.open("r+b") as file:
        file.seek(elf.header["shoff"] + 64 * elf.section(".hip_fatbin").number + 24)
        file.write(struct.pack("<2Q", start, count * step))
        for number in range(count):
            file.seek(start + number * step)
            file.write(head.ljust(4096, b"\0") + (member if number == 0 else b""))
        file.truncate(start + count * step)
    return path


def private_megabytes(path: Path) -> float:
    """The anonymous memory of ktui and its worker, once the first kernel is on screen."""
    with Terminal([*KTUI, path], (160, 45)) as terminal:
        terminal.see(_FIRST_INSTRUCTION)
        terminal.see("kernel<0>")
        pending, total = [terminal.tmux("display-message", "-p", "#{pane_pid}").strip()], 0
        while pending:
            process = Path("/proc", pending.pop())
            if process.exists():
                total += sum(map(int, re.findall(r"RssAnon:\s+(\d+)", (process / "status").read_text())))
                pending += [
                    pid for task in process.glob("task/*/children") for pid in task.read_text().split()
                ]
    return total * 1024 / _MB


async def scroll_seconds(bench: Bench, path: Path, in_hex: bool) -> float:
    """The CPU time of one page down, painted."""
    async with running(bench, path) as driver:
        await driver.see(_FIRST_INSTRUCTION)
        await driver.see("kernel<0>")
        view = driver.pane.objects
        (view.hex if in_hex else view.tabs.code).focus()
        await driver.pilot.pause()
        times = []
        for _ in range(12):
            started = time.process_time()
            await driver.press("space")
            driver.text()
            times.append(time.process_time() - started)
        return statistics.median(times)


def measure(scale: int) -> Iterator[Result | Skipped]:
    if not (shutil.which("llvm-objdump-22") and shutil.which("tmux")):
        yield Skipped("binary", "needs LLVM 22 and tmux")
        return
    with tempfile.TemporaryDirectory() as scratch, Bench() as bench:
        folder = Path(scratch)
        # An installed ktui has its bytecode, as the baseline's Textual does. The first launch writes it.
        ktui = ["env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPYCACHEPREFIX={folder / 'bytecode'}", *KTUI]
        typical = objects.saved(folder, make_object(bench, 1, 35_000 * scale), "typical.co")
        name = f"launch to disassembly, {typical.stat().st_size // 1000} kB object"
        yield against_a_trivial_app(name, [*ktui, typical], _FIRST_INSTRUCTION, 2.5)
        member = make_object(bench, 600, 11_300_000)
        large = objects.saved(
            folder, member if scale == 1 else make_object(bench, 600 * scale, 11_300_000 * scale), "large.co"
        )
        dump = [objects.llvm("llvm-objdump"), "-d", large]
        yield Result(
            f"launch to first kernel, {large.stat().st_size / _MB:.0f} MB with {600 * scale} kernels",
            seconds_until_shown([*ktui, large], _FIRST_INSTRUCTION, repeats=3),
            "llvm-objdump -d",
            median_seconds(lambda: subprocess.run(dump, stdout=subprocess.DEVNULL, check=True), repeats=1),
            "faster",
            1,
        )
        library = make_library(folder, member, 1000 * _MB * scale)
        yield Result(
            f"private memory, {scale} GB library",
            private_megabytes(library),
            "the limit",
            200,
            "within",
            1,
            "MB",
        )
        for in_hex, name in ((False, "disassembly"), (True, "hex")):
            yield Result(
                f"page of {name}, {large.stat().st_size / _MB:.0f} MB object",
                asyncio.run(scroll_seconds(bench, large, in_hex)),
                "in the small object",
                asyncio.run(scroll_seconds(bench, typical, in_hex)),
                "within",
                1.25,
            )
