"""Launches a sample with one block barrier taken out of its CUDA, for `corpus.deleted_barriers`.

python -m corpus.racecheck_mutant SAMPLE SETTINGS POSITION
"""

import re
import runpy
import sys
from pathlib import Path
from typing import Any

import tilelang
import torch

SAMPLES = {
    "gemm_relu": lambda sample: sample["gemm_relu"].get_tir(256, 256, 512),
    "flash_attention": lambda sample: sample["attention"].get_tir(1, 512, 64),
    "softmax": lambda sample: sample["softmax"].get_tir(8, 1024),
}
SETTINGS: dict[str, dict[str, bool]] = {
    "default": {},
    "plain": {"tl.disable_warp_specialized": True, "tl.disable_tma_lower": True, "tl.disable_wgmma": True},
}
BARRIER = re.compile(r"__syncthreads\(\);|tl::__sync_thread_partial\b[^;]*;")


def program_of(sample: str) -> Any:
    return SAMPLES[sample](runpy.run_path(str(Path(__file__).parents[1] / "samples" / f"{sample}.py")))


def symbol_of(position: int) -> str:
    return f"without_{position}_kernel"


def without_barrier(source: str, _: Any) -> str:
    """The kernel's name says which one, and keeps the mutants apart in TileLang's cache."""
    name = re.search(r"without_(\d+)_kernel", source)
    assert name
    barrier = list(BARRIER.finditer(source))[int(name[1])]
    return source[: barrier.start()] + source[barrier.end() :]


def main() -> None:
    sample, settings, position = sys.argv[1:]
    tilelang.register_cuda_postproc(without_barrier)
    func = program_of(sample).with_attr("global_symbol", f"without_{position}")
    kernel = tilelang.compile(
        func, target={"kind": "cuda", "arch": "sm_90a"}, pass_configs=SETTINGS[settings]
    )
    shapes = [([int(side) for side in one.shape], one.torch_dtype()) for one in kernel.params]
    kernel(*(torch.randn(shape).to(dtype).cuda() for shape, dtype in shapes))
    torch.cuda.synchronize()


if __name__ == "__main__":
    main()
