"""Connecting, and the edit loop, over a real sshd on loopback. Scale enlarges the matrices."""

import queue
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.harness import Result, Skipped, seconds
from ktui.config import Config, HostSettings
from ktui.model.kernel import Build
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.building import build_script
from ktui.workbench.kernel.live import on_every_save
from tests.support.needs import SAMPLES
from tests.support.sshd import running_sshd

HOST = "direct"
SAMPLE = SAMPLES / "gemm_relu.py"
_ALLOWANCE_SECONDS = 0.3
_CONNECTS = 9
_SAVES = 7
# Long enough that each loop finds its host equally ready, whichever loop ran before it.
_THINKING_SECONDS = 1.5


def connecting(config: Config) -> Result:
    """Until the first job has answered, in turns with the bare command."""
    bare = [*shlex.split(config.ssh), HOST, "python3", "-c", "pass"]
    ours, theirs = [], []
    for _ in range(_CONNECTS):
        theirs.append(seconds(lambda: subprocess.run(bare, check=True, stdin=subprocess.DEVNULL)))
        with Bench(config) as bench:
            ours.append(seconds(lambda: bench.host(HOST).stamps(["."])))
    baseline = statistics.median(theirs)
    target = round(1 + _ALLOWANCE_SECONDS / baseline, 2)
    name = f"connect and answer a job, {_ALLOWANCE_SECONDS} s allowed on top"
    return Result(name, statistics.median(ours), "ssh host python3 -c pass", baseline, "within", target)


class Loop:
    """One watched script. Every save changes the generated code, so nothing comes from a cache."""

    def __init__(self, bench: Bench, script: Script) -> None:
        self._bench = bench
        self._script = script
        self._shown: queue.SimpleQueue[float] = queue.SimpleQueue()
        self.waits: list[float] = []
        Path(script.location.path).write_text(SAMPLE.read_text())

    def watch(self, task: Task) -> None:
        on_every_save(self._bench, self._script.location, self._build, task)

    def wait(self) -> float:
        return self._shown.get(timeout=120)

    def save(self, number: int) -> None:
        time.sleep(_THINKING_SECONDS)
        text, saved = (
            SAMPLE.read_text().replace("acc[i, j], 0)", f"acc[i, j], {number}e-6)"),
            time.perf_counter(),
        )
        Path(self._script.location.path).write_text(text)
        self.waits.append(self.wait() - saved)

    def _build(self, _: object, task: Task) -> None:
        moments: list[float] = []

        def note(build: Build) -> None:
            if any(kernel.source for kernel in build.kernels):
                moments.append(time.perf_counter())

        build_script(self._bench, self._script, task=task, on_update=note, binaries=False)
        self._shown.put(moments[0])


def live_loops(config: Config, folder: str, size: int) -> Iterator[Result]:
    """From a save until the passes and the generated code have arrived. The loops take turns."""
    places = {"local": ("local", "local"), "remote script": (HOST, HOST), "local script": ("local", HOST)}
    watching = Task()
    with Bench(config) as bench, ThreadPoolExecutor() as pool:
        loops = {
            name: Loop(bench, Script(Location(f"{folder}/{name}.py", stored), runs, ("--size", str(size))))
            for name, (stored, runs) in places.items()
        }
        try:
            for loop in loops.values():
                pool.submit(loop.watch, watching)
                loop.wait()
            for save in range(_SAVES):
                for index, loop in enumerate(loops.values(), 1):
                    loop.save(save * len(loops) + index)
        finally:
            watching.cancel()
    local = statistics.median(loops.pop("local").waits)
    for name, loop in loops.items():
        ours = statistics.median(loop.waits)
        yield Result(f"save to pass diff over ssh, {name}", ours, "the same here", local, "within", 1.2)


def measure(scale: int) -> Iterator[Result | Skipped]:
    if not shutil.which("sshd", path="/usr/sbin"):
        yield Skipped("hosts", "sshd is not installed")
        return
    with running_sshd() as server, tempfile.TemporaryDirectory() as folder:
        config = server.config(hosts={HOST: HostSettings(python=sys.executable)})
        yield connecting(config)
        yield from live_loops(config, folder, 128 * round(8 * scale**0.5))
