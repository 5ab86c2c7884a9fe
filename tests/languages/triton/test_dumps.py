"""What Triton and LLVM leave on disk, as they really write it."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.languages.triton.onhost import pass_logs, printouts
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.kernel.building import build_script
from ktui.workbench.passes.queries import load_passes
from tests.support.triton_scripts import line_of, write

KERNEL = """
@triton.jit
def total(x, out, N: tl.constexpr):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, N))))
"""
COMPILE = """
import os
from triton.backends.compiler import GPUTarget
source = triton.compiler.ASTSource(total, {"x": "*fp32", "out": "*fp32", "N": "constexpr"}, {"N": 64})
triton.compile(source, GPUTarget("hip", "gfx942", 64))
os.environ["LLVM_IR_ENABLE_DUMP"] = "1"
triton.compile(source, GPUTarget("cuda", 90, 32))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    write(folder, KERNEL + COMPILE)
    # Torch is not needed, and takes longer to import than all the rest.
    (script := folder / "kernels.py").write_text(script.read_text().replace("import torch", ""))
    env = {
        "MLIR_ENABLE_DUMP": "1",
        "TRITON_KERNEL_DUMP": "1",
        "TRITON_DUMP_DIR": "dump",
        "TRITON_CACHE_DIR": "cache",
    }
    with open(folder / "passes.log", "w") as log:
        subprocess.run([sys.executable, script], cwd=folder, env=os.environ | env, stderr=log, check=True)
    return folder


def opened(bench, path, run=1):
    return load_passes(bench, Script(Location(str(path))), run=run).kernels[0]


def test_a_log_gives_the_diffs_of_a_live_build(bench, folder, tmp_path):
    launch = 'x = torch.zeros(65, device="cuda")[1:]\ntotal[(1,)](x, x, 64)\n'
    script = write(tmp_path, KERNEL + launch)
    (live,) = build_script(bench, script, binaries=False).kernels
    dumped, for_amd = (opened(bench, folder / "passes.log", run) for run in (1, 2))
    assert (dumped.name, dumped.evidence, for_amd.target) == ("total", "imported", "gfx942")
    ours, theirs = ([(p.name, p.added, p.removed) for p in one.passes if p.changed] for one in (live, dumped))
    count = [name for name, _, _ in ours].index("convert-triton-gpu-to-llvm")
    assert count > 5 and ours[:count] == theirs[:count]
    assert line_of(script, "tl.store") in {link.line for link in dumped.passes[0].after.links}
    changed = {(one.name, one.after.syntax) for one in dumped.passes if one.changed}
    assert ("InstCombinePass", "LLVM IR") in changed and "machine IR" in dict(changed).values()
    assert for_amd.passes[-1].is_unprinted and not for_amd.error


def test_a_log_reads_alike_however_it_was_saved(bench, folder, tmp_path):
    text = (folder / "passes.log").read_text().partition("; *** IR Dump")[0]
    noisy = text.replace(
        "\n// -----// IR Dump Before CSE", "\n\x1b[1mstep 3: 10%|\x1b[0m// -----// IR Dump Before CSE"
    )
    (tmp_path / "saved.TXT").write_bytes(
        f"$ python kernels.py\n{noisy}".replace("\n", "  \r\n").encode("utf-16")
    )
    assert opened(bench, tmp_path / "saved.TXT", 2).passes == opened(bench, folder / "passes.log", 2).passes


@pytest.mark.parametrize("name", ["cache", "dump"])
def test_a_folder_has_a_step_for_each_stage(bench, folder, name):
    (ptx,) = (folder / name).glob("*/total.ptx")
    kernel = opened(bench, ptx.with_suffix(".ttgir"))
    assert [one.name for one in kernel.passes] == ["make_ttir", "make_ttgir", "make_llir", "make_ptx"]
    assert (kernel.target, kernel.source.text) == ("sm_90a", ptx.read_text()) and kernel.source.links
    assert [one.path for one in kernel.operations][:2] == ["ld.global 4 B", "st.global 4 B"]
    assert kernel.resources.threads == (128 if name == "cache" else None)
    assert opened(bench, folder / name).name == "total"


def test_dumps_after_each_pass_name_one_that_failed():
    module = "module {\n  %s\n}\n"
    log = f"// -----// IR Dump After CSE (cse) //----- //\n{module % 'a'}"
    log += f"// -----// IR Dump After Lower Failed (lower) //----- //\n{module % 'b'}"
    found = list(pass_logs.changes(pass_logs.split(log)[0], None))
    assert [(name, after and after.text) for name, _, after in found] == [
        ("cse", "module {\n  a\n}"),
        ("lower", None),
    ]


PIECES = (
    "// -----// IR Dump Before X (x) //----- //\n", "; *** IR Dump After Y on [module] ***\n", "module {\n",
    "\n}\n", "define void @f() {\n", "#loc = loc(#loc1)\n", "#loc1 = loc(#loc)\n", " loc(", "#loc", ")", '"',
    '"k.py":3:1', ", !dbg !1", "!1 = !DILocation(line: 2, scope: !1, inlinedAt: !1)\n", "\t.loc 1 2 3\n",
    "x\n",
)  # fmt: skip


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_damaged_text_gives_rows_that_exist(text):
    found = [printouts.of_stage(suffix, text, "k.py") for suffix in printouts.STAGE_TITLES]
    found += [before for log in pass_logs.split(text) for _, before, _ in pass_logs.changes(log, "k.py")]
    assert all(row <= one.text.count("\n") and line > 0 for one in found for row, line in one.lines)
