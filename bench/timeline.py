"""Loading, reopening and moving through thread traces."""

import asyncio
import json
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Result, Skipped, median_seconds, seconds
from ktui.analysis.timeline import cache
from ktui.model.location import Location
from ktui.workbench.bench import Bench
from ktui.workbench.timeline.opening import open_trace
from tests.support.needs import SHARED_DATA
from tests.support.screen import running
from tests.timeline.synthetic import BODY, write_trace

_WAVES = 32
_SHORT_WAVES = 640
"""As in a real vector add. Here the cost is that of opening files, not of parsing them."""
_LISTING = 2000
"""About as long as that of a real attention kernel."""
_RECORDED = ("gfx950_flash_attn", "gfx950_vec_add")
"""Long waves and short ones. They come in one size."""
_FELT_SECONDS = 0.1
"""A load that is quicker than this is not felt, and has no target against `json.load`."""

_PEAK_MEMORY = """
import asyncio, sys
from ktui.workbench.bench import Bench
from tests.support.screen import running

async def look():
    with Bench() as bench:
        async with running(bench, sys.argv[1], size=(200, 50)) as screen:
            await screen.see("Hotspots")
            await screen.press(*"++ + } ---")

asyncio.run(look())
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def _trace(folder: Path, instructions: int) -> Path:
    iterations = max(1, round(instructions / _WAVES / _LISTING))
    unroll = math.ceil(instructions / _WAVES / iterations / len(BODY))
    return write_trace(folder, _WAVES, iterations, unroll, seed=1)


def _forget() -> None:
    cache.finish_writing()
    shutil.rmtree(cache.cache_folder("timelines"))


def _loading(bench: Bench, folder: Path, title: str) -> Iterator[Result]:
    location, outlined = Location(str(folder)), []

    def parse_json() -> None:
        for path in folder.rglob("*.json"):
            with path.open() as file:
                json.load(file)

    def load() -> float:
        _forget()
        began = time.perf_counter()
        return seconds(
            lambda: open_trace(
                bench, location, on_outline=lambda _: outlined.append(time.perf_counter() - began)
            )
        )

    def both() -> tuple[float, float]:
        """In turns, so that a change in the machine's load meets both."""
        cache.finish_writing()
        return seconds(parse_json), load()

    baseline, first = map(statistics.median, zip(*(both() for _ in range(5)), strict=True))
    cache.finish_writing()
    again = median_seconds(lambda: open_trace(bench, location), 9)
    if outlined:
        known = statistics.median(outlined)
        yield Result(f"lanes of {title} are known", known, "its waves are loaded", first, "within", 0.5)
    if first < _FELT_SECONDS:
        yield Result(f"load {title}", first, "what is felt", _FELT_SECONDS, "within", 1)
    else:
        yield Result(f"load {title}", first, "json.load", baseline, "faster", 4)
        yield Result(f"reopen {title}", again, "json.load", baseline, "faster", 40)


async def _seconds_per_move(bench: Bench, folder: Path) -> float:
    """CPU time from the key's action to the finished rows, without the terminal's fixed share."""
    async with running(bench, folder, size=(200, 50)) as screen:
        await screen.see("Hotspots")
        lanes = screen.pane.lanes
        moves = [lanes.action_zoom_in, lanes.action_page_down] * 6 + [
            lanes.action_page_up,
            lanes.action_zoom_out,
        ] * 6

        def tour() -> None:
            for move in moves:
                move()
                lanes.render_line(0)

        return min(timeit.repeat(tour, timer=time.thread_time, number=1, repeat=5)) / len(moves)


def measure(scale: int) -> Iterator[Result | Skipped]:
    with tempfile.TemporaryDirectory() as scratch, Bench() as bench:
        usual = 325_000 * scale
        yield from _loading(bench, _trace(Path(scratch, "usual"), usual), f"{usual:,} instructions")
        short = write_trace(Path(scratch, "short"), _SHORT_WAVES * scale, iterations=3, seed=1)
        yield from _loading(bench, short, f"{_SHORT_WAVES * scale:,} waves of 24 instructions")
        for name in _RECORDED if scale == 1 else ():
            if (folder := SHARED_DATA / "traces" / name).is_dir():
                yield from _loading(bench, folder, f"the recorded {name}")
            else:
                yield Skipped(f"the recorded {name}", "it is not in the test data")
        count = 1_000_000 * scale
        small, large = _trace(Path(scratch, "small"), 100_000), _trace(Path(scratch, "large"), count)
        _forget()
        done = subprocess.run([sys.executable, "-c", _PEAK_MEMORY, large], capture_output=True, check=True)
        peak = int(done.stdout) * 1024 / 1e6
        yield Result(
            f"peak memory of the app with {count:,} instructions", peak, "limit", 600, "within", 1, "MB"
        )
        few, many = (asyncio.run(_seconds_per_move(bench, folder)) for folder in (small, large))
        yield Result(f"pan or zoom with {count:,} instructions", many, "with 100,000", few, "within", 1.3)
