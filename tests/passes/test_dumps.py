import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.languages.tilelang import dumps as reader
from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.workbench.files.kinds import kind_of, probe
from ktui.workbench.passes.dumps import list_runs, read_run
from ktui.workbench.passes.queries import find_text
from tests.support.sshd import remote, sshd  # noqa: F401


def read(bench, path, run=0, host="local"):
    return read_run(bench, list_runs(bench, Location(str(path), host))[run])


def changes(kernel):
    return [(one.name, one.added, one.removed) for one in kernel.passes if one.changed and not one.nested]


def test_both_layouts_tell_the_same_story(bench, dumps):
    trace, flat = read(bench, dumps / "trace"), read(bench, dumps / "dump_ir")
    assert (trace.name, trace.target, trace.evidence) == ("main", "sm_90a", "imported")
    assert "__global__" in trace.source.text
    assert len(changes(trace)) > 25
    # The two print a module's header and packed calls differently.
    assert [name for name, *_ in changes(flat)] == [name for name, *_ in changes(trace)]
    assert next(one for one in changes(flat) if one[0] == "LowerTileOp") in changes(trace)
    assert "LetInline" in {one.name for one in trace.passes if one.nested}


def test_every_level_opens_and_a_project_does_not(bench, dumps):
    run = sorted(dumps.glob("trace/build/.run_records/*"))[-1]
    files = [next(run.glob("*/*LowerTileOp_after.tir")), next(dumps.glob("dump_ir/*LowerTileOp.py"))]
    for path in (dumps / "trace", dumps / "trace/build", run, dumps / "dump_ir", *files):
        assert kind_of(probe(bench, Location(str(path)))) == "passes"
        assert len(read(bench, path).passes) > 70
    assert kind_of(probe(bench, Location(str(dumps)))) != "passes"


def test_filtering_out_the_host_code_is_not_a_vanishing(bench, dumps):
    found = find_text(read(bench, dumps / "trace"), "barriers")
    assert [(one.step.name, one.event) for one in found if one.event in ("appears", "vanishes")] == [
        ("ProducerConsumerWarpSpecialized", "appears")
    ]


def test_on_a_remote_host(remote, bench, dumps):  # noqa: F811
    assert read(remote, dumps / "trace", host="gpu1") == read(bench, dumps / "trace")


def test_files_as_other_systems_save_them(bench, dumps, tmp_path):
    for file in (dumps / "dump_ir").iterdir():
        (tmp_path / f"{file.stem}.PY").write_text(file.read_text(), "utf-16", newline="\r\n")
    assert read(bench, tmp_path).passes == read(bench, dumps / "dump_ir").passes


def test_leftovers_of_an_earlier_pipeline_are_dropped(bench, dumps, tmp_path):
    shutil.copytree(dumps / "dump_ir", tmp_path, dirs_exist_ok=True)
    for name in ("005_tl.Stale.py", "200_tl.Stale.py"):
        (tmp_path / name).write_text("def main(): pass")
        os.utime(tmp_path / name, (0, 0))
    assert read(bench, tmp_path).passes == read(bench, dumps / "dump_ir").passes


def test_numbers_sort_as_numbers_across_phases(bench, tmp_path):
    for phase, number in (("b", 99), ("a", 100), ("b", 101)):
        (tmp_path / phase).mkdir(exist_ok=True)
        for side in ("before", "after"):
            (tmp_path / phase / f"{number}_P{number}_{side}.tir").write_text(side)
    assert [one.name for one in read(bench, tmp_path).passes] == ["P99", "P100", "P101"]


def test_limits(bench, dumps, monkeypatch):
    monkeypatch.setattr(reader, "RUN_LIMIT", 10_000)
    with pytest.raises(InputError, match="limit"):
        read(bench, dumps / "trace")


names = st.builds(
    str.format,
    st.sampled_from(
        ["00{}_{}.py", "pipeline_c/{}_{}_before.tir", "pipeline_c/{}_{}_after.tir", "c/{}_{}_after.cpp"]
    ),
    st.integers(0, 3),
    st.sampled_from(["tl.A", "codegen", "ConvertSSA", "SplitHostDevice", "."]),
)


@given(st.dictionaries(names, st.sampled_from([b"", b"def f():", b"def g():", b"\xff\0"]), min_size=1))
def test_any_damaged_folder_is_read(bench, tmp_path_factory, files):
    folder = tmp_path_factory.mktemp("damaged")
    for name, data in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    kernel = read(bench, folder)
    assert len(kernel.passes) <= len(files)
    assert (kernel.error is None) == all(one.after for one in kernel.passes)


def test_the_command_needs_no_tilelang(dumps):
    program = "import sys; sys.modules.update(tilelang=None, torch=None); import ktui.__main__"
    argv = [sys.executable, "-c", program, "passes", dumps / "trace", "--pass", "tl.lowertileop"]
    assert "T.ptx_wgmma_ss" in subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def test_the_command(ktui, dumps):
    listed = ktui("passes", dumps / "trace", "--json").json["passes"]
    assert all(bool(one["diff"]) == bool(one["added"] or one["removed"]) for one in listed)
    assert not all(one["diff"] for one in listed)
    (second,) = ktui("passes", dumps / "trace", "--pass", "Simplify#2", "--json").json["passes"]
    assert (second["name"], second["occurrence"]) == ("Simplify", 1)
    assert "vanishes" in ktui("passes", dumps / "trace", "--find", "T.gemm(").stdout
    compared = ktui("passes", dumps / "trace", "--run", 2, "--against", dumps / "trace", "--json").json
    assert compared["kernels"][0]["parts_at"] == "Input IR"


def test_the_commands_failures(ktui, dumps, tmp_path):
    failed = ktui("passes", dumps / "trace", "--run", 3, "--json")
    last = failed.json["passes"][-1]
    assert (failed.status, failed.json["error"]["pass"], last["failed"]) == (1, last["name"], True)
    assert "T.gemm" in last["input"]
    misspelt = ktui("passes", dumps / "trace", "--pass", "LowerTileOps")
    assert (misspelt.status, "Did you mean LowerTileOp" in misspelt.stderr) == (2, True)
    assert ktui("passes", dumps / "trace", "--run", 4).status == ktui("passes", tmp_path).status == 2
