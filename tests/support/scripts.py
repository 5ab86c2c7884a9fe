"""Small TileLang scripts for tests."""

import textwrap

from ktui.model.location import Location
from ktui.model.script import Script

SCALE = """\
import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=[-1])
def scale(n, factor=2.0, block=64):
    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
        with T.Kernel(T.ceildiv(n, block), threads=64) as tile:
            for i in T.Parallel(block):
                y[tile * block + i] = x[tile * block + i] * factor

    return main


x = torch.randn(256).cuda()
"""
FIRST_FREE_LINE = SCALE.count("\n") + 1


def write_script(folder, body, head=SCALE, name="script.py", **options):
    path = folder / name
    path.write_text(head + textwrap.dedent(body).lstrip("\n"))
    return Script(Location(str(path)), **options)
