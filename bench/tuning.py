"""A sweep against TileLang's own autotuner, and keys under a flood of prints."""

import ast
import asyncio
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Result, Skipped, seconds
from ktui.analysis.tuning.ranking import winners
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.bench import Bench
from ktui.workbench.tuning.options import SweepOptions
from ktui.workbench.tuning.sweep import run_sweep
from tests.support import needs
from tests.support.screen import running

_SAMPLE = needs.SAMPLES / "gemm_autotune.py"
_LINE = "msg='tile' BlockIdx=({}, 0, 0), ThreadIdx=(0, 0, 0): buffer=s, index={}, dtype=float value={:f}\n"
# Tells the tuner's own time from that of its imports.
_TIMED_RUN = (
    "import runpy, sys, time, torch, tilelang; sys.argv = sys.argv[1:]; started = time.perf_counter(); "
    "runpy.run_path(sys.argv[0], run_name='__main__'); print('seconds:', time.perf_counter() - started)"
)


def measure(scale: int) -> Iterator[Result | Skipped]:
    if needs.has_gpu():
        yield from _sweep(scale)
    else:
        yield Skipped("48-config GEMM sweep", "no NVIDIA GPU")
    with tempfile.TemporaryDirectory() as folder:
        flood, few = (_key_seconds(Path(folder, f"{n}.log"), n) for n in (scale * 10**6, 10**4))
    yield Result(f"a key with {scale} million printed lines", flood, "with 10,000", few, "within", 2)


def _sweep(scale: int) -> Iterator[Result]:
    size = str(round(4096 * scale ** (1 / 3) / 256) * 256)
    script = Script(Location(str(_SAMPLE)), args=("--size", size))
    os.environ["TILELANG_DISABLE_CACHE"] = os.environ["TILELANG_AUTO_TUNING_DISABLE_CACHE"] = "1"
    try:
        theirs, their_cold, their_warm = _autotune(size)
        with Bench() as bench:
            sweeps = []
            cold, warm = (
                seconds(lambda: sweeps.append(run_sweep(bench, script, SweepOptions(fresh=True))))
                for _ in range(2)
            )
            ours = winners(sweeps[0].rows)[0].config
            duel = run_sweep(bench, script, SweepOptions(configs=(ours, theirs), fresh=True)).trials
    finally:
        del os.environ["TILELANG_DISABLE_CACHE"], os.environ["TILELANG_AUTO_TUNING_DISABLE_CACHE"]
    yield Result("48-config sweep, from a new process", cold, "TileLang's tuner", their_cold, "faster", 1)
    yield Result(
        "48-config sweep, in an open ktui", warm, "that tuner after its imports", their_warm, "faster", 2
    )
    yield Result(
        "the winner's time",
        duel[0].median_ms,
        "that tuner's winner",
        duel[-1].median_ms,
        "within",
        1.02,
        "ms",
    )


def _autotune(size: str) -> tuple[dict, float, float]:
    """Its winner, and its time with and without imports."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        argv = [sys.executable, "-c", _TIMED_RUN, _SAMPLE, "--size", size]
        output = subprocess.run(argv, cwd=folder, capture_output=True, text=True, check=True).stdout
        elapsed = time.perf_counter() - started
    found = dict(re.findall(r"^(config|seconds): (.*)", output, re.MULTILINE))
    return ast.literal_eval(found["config"]), elapsed, float(found["seconds"])


def _key_seconds(log: Path, lines: int) -> float:
    """The median over moves between groups and pages of the whole log."""
    with open(log, "w") as file:
        file.writelines(_LINE.format(line % 64, line // 64, line / 7) for line in range(lines))

    async def press() -> list[float]:
        times = []
        with Bench() as bench:
            async with running(bench, log) as driver:
                await driver.see("By index", seconds=600)
                for key in [*"jjjjjjjjjj", "v", *["space"] * 10]:
                    started = time.perf_counter()
                    await driver.press(key)
                    times.append(time.perf_counter() - started)
                    if key == "v":
                        await driver.see("msg='tile'")
        return times

    return statistics.median(asyncio.run(press()))
