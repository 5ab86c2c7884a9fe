"""The edit loop for a Triton kernel. At scale N its matrices have N times the elements."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Result, median_seconds
from bench.kernel import save_to_results
from tests.support.needs import SAMPLES

SAMPLE = SAMPLES / "triton_matmul.py"
_EDIT = ("(total, 0.0)", "(total, {save}e-6)")
# It needs no GPU and makes no tensors, so it does less than the script would.
_DUMPING = """
import triton
from triton.backends.compiler import GPUTarget
from triton_matmul import matmul_relu
tile = {"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 32}
types = {**dict.fromkeys("abc", "*fp16"), **dict.fromkeys("MNK", "i32"), **dict.fromkeys(tile, "constexpr")}
aligned = {(index,): [["tt.divisibility", 16]] for index in range(6)}
triton.compile(triton.compiler.ASTSource(matmul_relu, types, tile, aligned), GPUTarget("cuda", 90, 32))
"""


def measure(scale: int) -> Iterator[Result]:
    size = round(4 * scale**0.5) * 128
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, SAMPLE.name)).write_text(SAMPLE.read_text())
        (ours,) = save_to_results(
            path, size, False, lambda b: bool(b.kernels and b.kernels[0].source), edit=_EDIT
        )
        env = {
            **os.environ,
            "MLIR_ENABLE_DUMP": "1",
            "TRITON_ALWAYS_COMPILE": "1",
            "TRITON_CACHE_DIR": folder,
        }

        def dump() -> None:
            with open(Path(folder, "dump.log"), "w") as log:
                subprocess.run([sys.executable, "-c", _DUMPING], cwd=folder, env=env, stderr=log, check=True)

        baseline = median_seconds(dump, repeats=3)
    yield Result(
        "Save to pass diff, Triton", ours, "a new process with MLIR_ENABLE_DUMP", baseline, "faster", 5
    )
