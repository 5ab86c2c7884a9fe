"""Builds with the host's bisheng."""

from collections.abc import Mapping
from typing import ClassVar

from ktui.analysis.kernel.tile_paths import PathRule
from ktui.vendors.ascend.tools import BISHENG
from ktui.vendors.features.toolchain import Dialect, Toolchain


class AscendToolchain(Toolchain):
    compiler = BISHENG
    compiler_finder = "tilelang.contrib.bisheng:find_bisheng_path"
    binary_suffix = ".aibin"
    torch_device = "npu"
    memories: ClassVar[Mapping[str, str]] = {
        "shared": "UB",
        "shared.l1": "L1",
        "shared.l0a": "L0A",
        "shared.l0b": "L0B",
        "shared.l0c": "L0C",
        "shared.ss": "SS",
    }
    path_rules = (
        PathRule("gemm", r"ascend_gemm_l1", "MTE1 + Cube"),
        PathRule("gemm", r"ascend_\w*(?:mad|gemm)", "Cube"),
        PathRule("copy", r"ascend_\w*gm_to_", "MTE2"),
        PathRule("copy", r"ascend_\w*cbuf_to_", "MTE1"),
        PathRule("copy", r"ascend_\w*cc_to_", "Fixpipe"),
        PathRule("copy", r"ascend_\w*ubuf_to_(?:gm|cbuf)", "MTE3"),
        PathRule("copy", r"ascend_\w*ubuf_to_ubuf", "Vector"),
        *(PathRule(kind, r"\] = |simd", "Vector") for kind in ("elementwise", "reduce", "fill")),
    )
    dialects = (
        Dialect(
            r"T\.ascend_|shared\.l[01]|SIM[TD]_VF", "TileLang's Ascend dialect", ("ascend",), exclusive=True
        ),
    )


FEATURE = AscendToolchain
