"""The cost of `import ktui`, and what a warm MCP server saves an agent."""

import asyncio
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Result, Skipped, median_seconds
from tests.support.needs import SAMPLES

_MORE_KERNELS = """
for more in range(1, {count}):
    vector_add(a[: 4096 * more], b[: 4096 * more])
"""
"""At scale N the script builds N kernels."""


def measure(scale: int) -> Iterator[Result | Skipped]:
    if scale == 1:
        ours, bare = _python("-c", "import ktui"), _python("-c", "pass")
        yield Result("import ktui", ours, "python -c pass", bare, "within", 1.5)
    name = "compile_script on a warm MCP server"
    if not all(map(importlib.util.find_spec, ("mcp", "tilelang"))):
        yield Skipped(name, "it needs the extras mcp and kernels")
        return
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "vector_add.py")
        script.write_text((SAMPLES / script.name).read_text() + _MORE_KERNELS.format(count=scale))
        cold = _python("-m", "ktui", "compile", str(script), "--target", "sm_90a", repeats=3)
        yield Result(name, asyncio.run(_warm_call(folder)), "ktui compile", cold, "faster", 3)


def _python(*args: str, repeats: int = 15) -> float:
    def once() -> None:
        # With a cache folder of its own, no launch reuses an earlier one's kernels.
        with tempfile.TemporaryDirectory() as cache:
            env = {**os.environ, "XDG_CACHE_HOME": cache}
            subprocess.run([sys.executable, *args], env=env, check=True, capture_output=True)

    return median_seconds(once, repeats)


async def _warm_call(folder: str) -> float:
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(command=sys.executable, args=["-m", "ktui", "mcp", "--allow-run", folder])
    times = []
    async with Client(server) as client:
        # Each call builds another kernel, so that no cache answers it.
        for block in (128, 256, 512, 2048):
            arguments = {"path": "vector_add.py", "target": "sm_90a", "overrides": {"block": block}}
            started = time.perf_counter()
            result = await client.call_tool("compile_script", arguments)
            times.append(time.perf_counter() - started)
            assert not result.is_error, result
    return statistics.median(times[1:])
