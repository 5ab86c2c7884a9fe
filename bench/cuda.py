"""The edit loop for CUDA C++. At scale N the file has N times the sample's kernels."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Result, Skipped, seconds
from tests.support.needs import SAMPLES
from tests.support.terminal import KTUI, Terminal

_SAVES = 7
_THINKING_SECONDS = 1.0
_FIRST_MARK = 0x5A5A00


def source(scale: int, mark: int) -> str:
    """`mark` shows among the first instructions of the first kernel, so no save can come from a cache."""
    text = (SAMPLES / "transpose.cu").read_text()
    kernels = text[text.index("// A warp reads") : text.index("using Transpose")]
    copies = "".join(kernels.replace("transpose_", f"copy{copy}_") for copy in range(1, scale))
    return text.replace("blockIdx.x * TILE + threadIdx.x", f"blockIdx.x * {mark} + threadIdx.x", 1) + copies


def save_to_screen(terminal: Terminal, path: Path, scale: int, mark: int, shown: str) -> float:
    time.sleep(_THINKING_SECONDS)
    saved = time.perf_counter()
    path.write_text(source(scale, mark))
    terminal.wait_for(shown, interval=0.01)
    return time.perf_counter() - saved


def measure(scale: int) -> Iterator[Result | Skipped]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "transpose.cu")
        path.write_text(source(scale, _FIRST_MARK))
        nvcc = ["nvcc", "-cubin", "-arch=sm_90a", path.name]
        marks = iter(range(_FIRST_MARK + 1, _FIRST_MARK + 100))
        with Terminal([*KTUI, path, "--target", "sm_90a"], (110, 60)) as terminal:
            terminal.see(" regs")
            for name, spelling in (("PTX", ", {:d}"), ("SASS", "{:#x}")):
                terminal.press("]")
                terminal.see("ld.param" if name == "PTX" else "S2R")
                turns = [
                    (
                        save_to_screen(terminal, path, scale, mark := next(marks), spelling.format(mark)),
                        seconds(lambda: subprocess.run(nvcc, cwd=folder, check=True)),
                    )
                    for _ in range(_SAVES)
                ]
                ours, plain = map(statistics.median, zip(*turns, strict=True))
                yield Result(f"save to {name} on screen", ours, "nvcc -cubin", plain, "within", 1.2)
