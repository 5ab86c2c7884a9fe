"""The inventory fills in row by row, and a hung tool delays no other."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from bench.harness import Result
from ktui.model.errors import CancelledError
from ktui.model.inventory import HostInventory
from ktui.model.task import Task
from ktui.vendors.features.inventory import Inventory
from ktui.vendors.registry import features
from ktui.workbench.tools import take_inventory
from tests.tools.standins import bench_with, program

_REPEATS = 7


def _arrivals(tools: Mapping[str, str]) -> list[float]:
    """When each row came in on a connected host, leaving out those of `tools`."""
    task, arrived = Task(), {}

    def note(found: HostInventory) -> None:
        others = [tool for tool in found.tools if tool.name not in tools]
        for tool in others:
            if tool.status != "searching":
                arrived.setdefault(tool.name, time.perf_counter() - started)
        if len(arrived) == len(others):
            task.cancel()

    with bench_with(tools) as bench, contextlib.suppress(CancelledError):
        bench.host().run(["true"])
        started = time.perf_counter()
        take_inventory(bench, task=task, on_update=note)
    return sorted(arrived.values())


def measure(scale: int) -> Iterator[Result]:
    """`scale` is the number of tools that hang."""
    specs = [spec for adapter in features(Inventory) for spec in adapter.tools]
    names = [spec.name for spec in specs if spec.version_args and "rocprofv3" not in spec.name][:scale]
    with tempfile.TemporaryDirectory() as folder:
        quick = dict.fromkeys(names, program(Path(folder, "quick"), "echo version 1.0"))
        hung = dict.fromkeys(names, program(Path(folder, "hung"), "exec sleep 600"))
        runs = [(_arrivals(quick), _arrivals(hung)) for _ in range(_REPEATS)]
    last = statistics.median(healthy[-1] for healthy, _ in runs)
    with_hung = statistics.median(times[-1] for _, times in runs)
    first = statistics.median(healthy[0] for healthy, _ in runs)
    yield Result(
        f"inventory: every other row, with {scale} hung", with_hung, "with none hung", last, "within", 1.2
    )
    yield Result("inventory: the first row", first, "the last row", last, "faster", 2)
