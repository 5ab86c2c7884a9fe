"""Opening a report, keys while machine code loads, and scrolling through many launches."""

import asyncio
import importlib.util
import json
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import zstandard
from textual import events

from bench.harness import Result, Skipped, seconds
from ktui.model.location import Location
from ktui.vendors.nvidia.onhost.ncu_framing import _integer_fields
from ktui.vendors.nvidia.reports.names import summary_metrics
from ktui.workbench import reports
from ktui.workbench.bench import Bench
from ktui.workbench.reports import saved
from tests.reports.support import BEFORE, DATA
from tests.support.screen import Driver, running

_KEYS = 40
_BARE = """
import json, sys, time
import ncu_report
path, names = json.load(sys.stdin)
started = time.perf_counter()
for launches in ncu_report.load_report(path):
    for action in launches:
        action.name(), action.name(action.NameBase_DEMANGLED), action.name(action.NameBase_MANGLED)
        values = [metric.value() for metric in map(action.metric_by_name, names) if metric is not None]
        mix = action["sass__inst_executed_per_opcode"]
        ids = mix.correlation_ids()
        opcodes = {ids.value(i): mix.value(i) for i in range(mix.num_instances())}
print(time.perf_counter() - started)
"""


def measure(scale: int) -> Iterator[Result | Skipped]:
    with tempfile.TemporaryDirectory() as folder, Bench() as bench:
        if importlib.util.find_spec("ncu_report"):
            path = Path(folder, "faults.ncu-rep")
            path.write_bytes(_repeated(DATA / "faults-before.ncu-repz", scale))
            yield _opening(bench, path)
            yield from asyncio.run(_keys_while_disassembling(bench, path))
        else:
            yield Skipped("Nsight Compute reports", "ncu-report is not installed")
        few, many = (asyncio.run(_scrolling(bench, Path(folder), count)) for count in (10, 1000 * scale))
        yield Result(
            f"CPU for a key in a list of {1000 * scale:,} launches", many, "of 10", few, "within", 1.25
        )


def _repeated(path: Path, times: int) -> bytes:
    """The report with each block of results `times` over."""
    data = zstandard.decompress(path.read_bytes())
    position = 8 + struct.unpack_from("<I", data, 4)[0]
    results = b""
    while position < len(data):
        body = position + 4 + struct.unpack_from("<I", data, position)[0]
        fields = _integer_fields(data[position + 4 : body]) or {}
        end = body + fields.get(5, 0)
        # The first also defines strings, which must not be defined twice.
        results += data[position:end] if fields.get(2) and body - position < 100 else b""
        position = end
    return data + results * (times - 1)


def _opening(bench: Bench, path: Path) -> Result:
    def open_report() -> int:
        report = reports.load_report(bench, Location(str(path)))
        return len([reports.analyze(launch) for launch in report.launches])

    count = open_report()
    present = reports.load_report(bench, Location(str(BEFORE))).launches[0].metrics
    request = json.dumps([str(path), summary_metrics(present)])

    def bare() -> float:
        argv = [sys.executable, "-c", _BARE]
        return float(subprocess.run(argv, input=request, capture_output=True, text=True, check=True).stdout)

    ours, theirs = map(
        statistics.median, zip(*((seconds(open_report), bare()) for _ in range(5)), strict=True)
    )
    name = f"launches and findings of a full report of {count}"
    return Result(name, ours, "a bare ncu_report script, after its import", theirs, "within", 1.5)


async def _key_seconds(screen: Driver, key: str, clock: Callable[[], float] = time.perf_counter) -> float:
    """From the key until the cursor has moved, the messages of that move are handled, and it is painted."""
    view = screen.app.focused
    row, started = view.cursor, clock()
    screen.app.post_message(events.Key(key, key))
    while view.cursor == row and clock() - started < 1:
        await asyncio.sleep(0)
    for _ in range(20):
        await asyncio.sleep(0)
    screen.text()
    elapsed = clock() - started
    await asyncio.sleep(0.03)
    return elapsed


async def _keys_while_disassembling(bench: Bench, path: Path) -> list[Result]:
    """Where cores share their units, any busy process slows a key. The second row leaves that out."""
    async with running(bench, path) as screen:
        await screen.see("faults.cu:")
        screen.pane.tabs.show("Source", focus=True)
        await screen.see("Disassembling")
        busy = []
        while screen.pane.background.busy:
            busy.append(await _key_seconds(screen, "jk"[len(busy) % 2]))

        async def usual() -> float:
            return statistics.median([await _key_seconds(screen, "jk"[n % 2]) for n in range(_KEYS)])

        baselines = {"once idle": await usual()}
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            try:
                baselines["beside any busy process"] = await usual()
            finally:
                neighbour.kill()
    ours = statistics.median(busy)
    return [Result("a key while SASS loads", ours, *each, "within", 1.25) for each in baselines.items()]


async def _scrolling(bench: Bench, folder: Path, count: int) -> float:
    report = reports.load_report(bench, Location(str(BEFORE)))
    light = [replace(launch, details=None, metrics={}) for launch in report.launches]
    launches = tuple(replace(light[index % len(light)], index=index) for index in range(count))
    path = folder / f"{count}.ktui-profile"
    path.write_bytes(saved.encode(replace(report, launches=launches)))
    # Small enough that ten launches scroll too.
    async with running(bench, path, size=(160, 26)) as screen:
        await screen.see("product")
        await screen.press("v", "g")
        keys = ("jk"[step // 9 % 2] for step in range(_KEYS))
        return statistics.median([await _key_seconds(screen, key, time.process_time) for key in keys])
