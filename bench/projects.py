"""Rebuilding only what changed, and the front door. At scale N, N times 200 modules have a kernel."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.harness import Result, seconds_until_shown
from ktui.model.kernel import Build
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.building import build_script
from tests.support.needs import SAMPLES
from tests.support.terminal import KTUI

_KERNELS = 11
_FILES = 2000
_SAVES = 7
_THINKING_SECONDS = 1.5
_SAMPLE = (SAMPLES / "gemm_relu.py").read_text()


def subject(floors: list[float], comment: int = 0) -> str:
    """One GEMM for each floor, each with a function of its own."""
    start = _SAMPLE.index("@tilelang.jit")
    function = _SAMPLE[start : _SAMPLE.index("return main", start)] + "return main\n\n\n"
    kernels = (
        function.replace("def gemm_relu", f"def gemm_{n}").replace("acc[i, j], 0)", f"acc[i, j], {floor})")
        for n, floor in enumerate(floors)
    )
    calls = "".join(f"gemm_{n}(1024, 1024, 1024)\n" for n in range(len(floors)))
    return "#\n" * comment + _SAMPLE[:start] + "".join(kernels) + calls


def save_to_passes(bench: Bench, path: Path, text: str, index: int) -> float:
    """Returns the seconds until the kernel at `index` has all its passes. It is the one in view."""
    moments: list[float] = []

    def note(build: Build) -> None:
        if build.kernels[index:] and build.kernels[index].source:
            moments.append(time.perf_counter())

    time.sleep(_THINKING_SECONDS)
    path.write_text(text)
    saved = time.perf_counter()
    build = build_script(
        bench, Script(Location(str(path))), on_update=note, binaries=False, first_kernel=index
    )
    assert not build.failed, build
    return moments[0] - saved


def edit_loops(folder: Path, scale: int) -> Iterator[Result]:
    """The kernel that is edited is the last, which is the worst case. The loops take turns."""
    last, others = _KERNELS - 1, [float(n) for n in range(1, _KERNELS)]
    loops: list[Callable[[int], tuple[str, int]]] = [
        lambda save: (subject([scale + save * 1e-3]), 0),
        lambda save: (subject([*others, scale - save * 1e-3]), last),
        lambda save: (subject([*others, scale - save * 1e-3], comment=save), last),
    ]
    with Bench() as bench:
        saves = range(1, _SAVES + 2)
        turns = [
            [save_to_passes(bench, folder / "kernels.py", *loop(save)) for loop in loops] for save in saves
        ]
    alone, edited, commented = map(statistics.median, zip(*turns[1:], strict=True))
    yield Result(
        "save to pass diff, 1 of 11 kernels edited", edited, "that kernel alone", alone, "within", 1.3
    )
    yield Result("save to pass diff, a comment edited", commented, "that kernel alone", alone, "within", 0.5)


def front_door(folder: Path, scale: int) -> Result:
    for number in range(_FILES):
        path = folder / f"mylib/part_{number // 40}/module_{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        plain = "".join(f"def helper_{n}(x):\n    return x + {n}\n\n\n" for n in range(60))
        path.write_text(_SAMPLE + plain if number % (10 // min(scale, 10)) == 0 else plain)
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    turns = [
        [seconds_until_shown([*KTUI, folder], text, 1) for text in ("module_0.py", "Tools")] for _ in range(9)
    ]
    ours, first = map(statistics.median, zip(*turns, strict=True))
    return Result("a project of 2,000 files on screen", ours, "the first frame", first, "within", 2)


def measure(scale: int) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        yield from edit_loops(Path(folder), scale)
    with tempfile.TemporaryDirectory() as folder:
        yield front_door(Path(folder), scale)
