"""Compiler passes."""

import re
import tempfile
from pathlib import Path

from fuzz.target import SEPARATOR, Target
from ktui.analysis.passes import diff
from ktui.analysis.passes.steps import steps_of
from ktui.languages.tilelang.tile_paths import OperationIndex
from ktui.model.kernel import TileOperation
from ktui.model.location import Location
from ktui.model.run_events import Printout
from ktui.ui.widgets import highlight
from ktui.workbench.bench import Bench
from ktui.workbench.passes import dumps, queries

IR = (
    b"for i in range(4):\n    a[i] = b[i] + 1\nc = 2"
    + SEPARATOR
    + b"for j in range(4):\n    a[j] = b[j] + 2\nc = 2"
)
_MODULE = b"""# from tvm.script import ir as I
@I.ir_module
class Module:
    @T.prim_func
    def main(a: T.handle):
        T.func_attr({"target": T.target({"arch": "sm_90a"})})
        tile = T.alloc_buffer((2, 64), scope="shared")
        for i in range(4):
            T.copy(a[i], tile[0, i])
"""
_LOWERED = _MODULE.replace(
    b"T.copy(a[i], tile[0, i])", b'tile_1[i] = a[i]\n        T.tvm_storage_sync("shared")'
)
# Each file of a folder is its name, a line end and its text.
DUMPS = [
    SEPARATOR.join(name + b"\n" + text for name, text in folder.items())
    for folder in (
        {b"000_tl.Simplify.py": _MODULE, b"001_tirx.ConvertSSA.py": _LOWERED, b"002_pass_fn.py": _LOWERED},
        {
            b"pipeline/00_LowerTileOp_before.tir": _MODULE,
            b"pipeline/00_LowerTileOp_after.tir": _LOWERED,
            b"pipeline/01_ThreadSync_before.tir": _LOWERED,
            b"codegen/02_codegen_after.cpp": b"__global__ void main(float* a) { __syncthreads(); }",
        },
    )
]


def _dump(data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder, Bench() as bench:
        for file in data.split(SEPARATOR)[:16]:
            name, _, text = file.partition(b"\n")
            if re.fullmatch(rb"(?:[a-z]{1,20}/)?\d[\w.]{1,99}", name):
                (path := Path(folder, name.decode())).parent.mkdir(exist_ok=True)
                path.write_bytes(text)
        for run in dumps.list_runs(bench, Location(folder)):
            kernel = dumps.read_run(bench, run)
            queries.find_text(kernel, "barriers"), queries.compare_kernels(kernel, kernel)
            for step in steps_of(kernel):
                queries.step_record(kernel, step)


def _lowered(data: bytes) -> None:
    text = data.decode(errors="replace")
    OperationIndex([TileOperation(9, "copy", ("a",), ("tile",))]).link(Printout(text, ((3, 0), (4, 7))))
    for language in ("python", "cpp", "assembly"):
        for line in text.split("\n"):
            assert "".join(part for part, _ in highlight.for_language(language)(line)) == line


def _diff(data: bytes) -> None:
    before, _, after = (part.decode(errors="replace") for part in data.partition(SEPARATOR))
    found = diff.diff_texts(before, after)
    assert [row.old for row in found.rows if row.old is not None] == list(range(len(found.old_lines)))
    diff.unified_text(found), diff.count_changes(before, after)
    diff.changed_ranges(found, before.partition("\n")[0], after.partition("\n")[0], with_renames=True)


TARGETS = {
    "diff": Target(_diff, lambda: [IR]),
    "dump": Target(_dump, lambda: DUMPS),
    "lowered": Target(_lowered, lambda: [_LOWERED]),
}
