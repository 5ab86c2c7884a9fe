import sys
import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.analysis.correctness import prints as limits
from ktui.analysis.correctness.print_grids import grids
from ktui.analysis.correctness.prints import PrintCollector
from ktui.model.errors import UnavailableError
from ktui.model.kernel import Kernel, Parameter
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.bench import Bench
from ktui.workbench.correctness.crash_dump import run_with_dump
from ktui.workbench.correctness.prints import read_prints
from ktui.workbench.files.kinds import kind_of, probe
from ktui.workbench.files.kinds.prints import print_formats
from tests.support import needs


def parse(text):
    collector = PrintCollector()
    collector.readers = [reader.reader(collector) for reader in print_formats()]
    collector.feed(textwrap.dedent(text).split("\n"))
    return collector.finish()


def printed(message, index, value, block=0, thread=0):
    head = f"msg='{message}' BlockIdx=({block}, 0, 0), ThreadIdx=({thread}, 0, 0):"
    return f"{head} buffer=s, index={index}, dtype=float value={value}\n"


def rows(grid):
    return [grid.row(row) for row in range(grid.rows)]


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_output_recorded_on_a_gpu(bench, tmp_path, encoding, ending):
    log = tmp_path / "RUN.LOG"
    log.write_bytes(
        needs.shared_data("tilelang/print-and-assert.txt").read_text().replace("\n", ending).encode(encoding)
    )
    assert kind_of(probe(bench, Location(str(log)))) == "prints"
    prints = read_prints(bench, Location(str(log)))
    assert [(g.message, g.block[1], list(g.values)) for g in prints.groups[:2]] == [
        ("tile", "0", [0, 1, 2, 3]),
        ("tile", "1", [4, 5, 6, 7]),
    ]
    (failure,) = (message for message in prints.messages if message.is_assertion)
    assert (failure.text, failure.line) == ("value too large", 10)
    assert failure.count == log.read_text(encoding).count("Device assert failed")


def test_a_buffer_printed_in_a_loop_gives_a_grid_each_time_in_its_own_shape():
    (group,) = parse("".join(printed("t", i % 4, i) for i in range(8) if i != 5)).groups
    assert [rows(grid) for grid in grids(group, (2, 2))] == [[[0, 1], [2, 3]], [[4, None], [6, 7]]]


def test_scalars_lie_by_thread_and_local_buffers_part_by_thread():
    scalars = "".join(
        f"msg='v' BlockIdx=(0, 0, 0), ThreadIdx=({t}, 0, 0): dtype=unsigned short value={t}\n"
        for t in (2, 0, 1)
    )
    scalar, local = parse(scalars + printed("l", 0, "nan", thread=1) + printed("l", 0, "-inf")).groups
    assert rows(grids(scalar)[0]) == [[0, 1, 2]]
    assert [grid.title for grid in grids(local)] == ["thread 0", "thread 1"]


@given(st.text(st.characters(exclude_characters="\n"), max_size=40), st.floats(allow_nan=False))
def test_any_message_survives(message, value):
    (group,) = parse(printed(message, 3, value)).groups
    assert (group.message, list(group.values)) == (message, [value])


_PIECES = [
    "msg='",
    "' BlockIdx=",
    "(0, 0, 0)",
    ": ",
    " dtype=a value=",
    "1",
    "DumpTensor: desc=",
    "[",
    "]",
    "\n",
    "-",
]


@given(
    st.lists(
        st.sampled_from([*_PIECES, "Device assert failed:", "  at f:1 in k", "[AIV Block 1]"])
        | st.text(max_size=3)
    )
)
def test_any_text_is_read(pieces):
    assert all(grids(group) for group in parse("".join(pieces)).groups)


def test_past_the_limits_lines_are_counted_not_kept(monkeypatch):
    monkeypatch.setattr(limits, "GROUP_LIMIT", 3)
    prints = parse("".join(printed("t", 0, 1, block) for block in range(5)) + printed("t", 10**8, 1))
    assert (len(prints.groups), prints.left_out) == (3, 3)


def test_ascend_formats_as_documented():
    prints = parse("""
        msg='ub' BlockIdx=3: buffer=x, index=1, dtype=half value=0.5
        opType=Add, DumpHead: AIV-2, CoreType=AIV, block dim=8, total_block_num=8, magic=5aa5bccd
        CANN Version: 9.3, TimeStamp: 1
        a_ub:
        DumpTensor: desc=111, addr=0, data_type=float16, position=UB, dump_size=4
        [1.000000, 2.000000,
        3.000000, ...]
        DumpHead: block_id=7, total_block_num=16
        DumpTensor: desc=5, addr=0x40, data_type=DT_INT32, position=L1
        4, 5, 6
        [AIC Block 0] DumpTensor: desc=9, addr=0, data_type=float32, position=CO1, dump_size=5
        [[1,2,3],
        [4,5,-]]
        42
        [AIC Block 0] step done
        Device assert failed: too big BlockIdx=1
        Device assert failed: too big BlockIdx=2
    """)
    assert [(g.message, g.block, g.dtype, rows(grids(g)[0])) for g in prints.groups] == [
        ("ub", "3", "half", [[None, 0.5]]),
        ("a_ub desc=111", "AIV 2", "float16", [[1, 2, 3]]),
        ("desc=5", "7", "int32", [[4, 5, 6]]),
        ("desc=9", "AIC 0", "float32", [[1, 2, 3], [4, 5]]),
    ]
    assert [(m.text, m.count) for m in prints.messages] == [
        ("too big", 2),
        ("a_ub:", 1),
        ("42", 1),
        ("[AIC Block 0] step done", 1),
    ]


# Stand-ins for TileLang-Ascend and CANN, which need an NPU. They follow the documented file names.
_TILELANG = """
import os, pathlib, sys, types
class PassConfigKey: TL_ASCEND_EXCEPTION_DUMP = "tl.ascend_exception_dump"
def cached(pass_configs):
    print("DumpTensor: desc=1, addr=0, data_type=float16, position=UB\\n[7, 8]")
    assert os.environ["ASCEND_DUMP_SCENE"] == "aic_err_brief_dump"
    if pass_configs.get("tl.ascend_exception_dump"):
        folder = pathlib.Path(os.environ["ASCEND_DUMP_PATH"], "extra-info/data-dump/0")
        folder.mkdir(parents=True)
        (folder / "main_kernel.custom.20261225").write_bytes(bytes.fromhex("803f004040408040"))
        raise RuntimeError("AI Core exception")
module = sys.modules["tilelang.jit"] = types.SimpleNamespace(cached=cached)
def jit(function=None, **options):
    return (lambda *a, **k: function(*a, **k) or module.cached(pass_configs=None)) if function else jit
"""
_SCRIPT = """
import tilelang
@tilelang.jit(out_idx=[-1])
def k(rows, block=1, order=(0, 1)):
    print("built with", rows, block, order)
k(64, block=2)
"""
_MSAICERR = """
import os, shutil, sys
_, _, dump, _, out = sys.argv
for name in ("input.0.bfloat16", "workspace.0.int16"):
    shutil.copy(dump, f"{out}/{os.path.basename(dump)}.{name}.bin")
"""


def test_the_exception_dump(tmp_path, monkeypatch):
    (tmp_path / "tools/msaicerr").mkdir(parents=True)
    (tmp_path / "tools/msaicerr/msaicerr.py").write_text(_MSAICERR)
    (tmp_path / "tilelang.py").write_text(_TILELANG)
    (tmp_path / "k.py").write_text(_SCRIPT)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    script = Script(
        Location(str(tmp_path / "k.py")), python=sys.executable, overrides={"rows": 8, "order": (1, 0)}
    )
    kernel = Kernel(0, "k", "ascend", parameters=(Parameter("a", "bfloat16", (2, 2)),))
    with Bench() as bench:
        found = run_with_dump(bench, script, kernel)
        assert "built with 8 2 (1, 0)" in [message.text for message in found.messages]
        a, workspace, dumped = found.groups
        assert (a.buffer, rows(grids(a)[0])) == ("a", [[1, 2], [3, 4]])
        assert list(workspace.values) == np.frombuffer(bytes.fromhex("803f004040408040"), "<i2").tolist()
        assert list(dumped.values) == [7, 8]

        (tmp_path / "tilelang.py").write_text("class PassConfigKey: pass")
        with pytest.raises(UnavailableError, match="has no exception dump"):
            run_with_dump(bench, script, kernel)
