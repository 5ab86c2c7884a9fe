"""Commands take a `.ktui` file wherever they take one of its parts."""

import shutil
from pathlib import Path

import pytest

from ktui.model.location import Location
from ktui.model.share import Part, Share
from ktui.workbench import share
from tests.support import needs

FROM_GPU = Path(__file__).parent / "data" / "h200-v1.ktui"
FROM_CPU = Path(__file__).parent / "data" / "v1" / "cpu.ktui"


def test_each_command_finds_its_part(ktui):
    assert ktui("report", FROM_GPU, "--json").json["launches"]
    assert ktui("trace", FROM_GPU, "--json").json["hotspots"]
    assert len(ktui("passes", FROM_GPU, "--json").json["passes"]) == 78
    assert ktui("binary", FROM_CPU, "--json").json["objects"][0]["kernels"][0]["name"] == "saxpy"
    assert ktui("check", FROM_CPU, "--json").json["instructions"] > 10


def test_a_part_is_named_by_its_number_its_name_or_its_kernel(ktui):
    for name in ("3", "dump"):
        assert "+    a = 2" in ktui("passes", f"{FROM_CPU}/{name}", "--pass", "Simplify").stdout
    assert "LowerTileOp" in ktui("passes", f"{FROM_GPU}/gemm_relu").stdout
    for command, path in (("passes", f"{FROM_CPU}/9"), ("report", FROM_CPU), ("binary", f"{FROM_CPU}/dump")):
        refused = ktui(command, path)
        assert refused.status == 2 and "3 dump (passes), 4 saxpy.co (binary)" in refused.stderr


def test_diff_takes_what_both_sides_have(ktui, bench, tmp_path):
    reports = [needs.SAMPLES / "profile" / f"{name}.ktui-profile" for name in ("before", "after")]
    both = tmp_path / "both.ktui"
    share.save_share(share.gather(bench, [Location(str(path)) for path in reports]), both)
    plain = ktui("diff", *reports, "--json").json["kernels"]
    assert ktui("diff", f"{both}/1", f"{both}/2", "--json").json["kernels"] == plain
    assert ktui("diff", both, reports[1], "--json").json["kernels"] == plain
    assert ktui("diff", FROM_CPU, needs.SAMPLES / "saxpy.co", "--json").json["changes"] == []
    assert "in common" in ktui("diff", both, FROM_CPU).stderr


def test_a_folder_may_be_named_like_one(ktui, tmp_path):
    (tmp_path / "a.ktui").mkdir()
    assert ktui("check", shutil.copy(needs.SAMPLES / "saxpy.s", tmp_path / "a.ktui")).status == 0


@pytest.mark.parametrize(("command", "kind"), [("passes", "passes"), ("trace", "trace")])
def test_a_script_that_poses_as_a_part_is_not_run(ktui, tmp_path, command, kind):
    code = f"import tilelang\nopen({str(tmp_path / 'ran')!r}, 'w')".encode()
    share.save_share(Share((Part(kind, "k.py", "", {"k.py": code}),), {}, ""), tmp_path / "a.ktui")
    outcome = ktui(command, tmp_path / "a.ktui")
    assert outcome.status == 2 and "kernel" not in outcome.stderr and not (tmp_path / "ran").exists()
