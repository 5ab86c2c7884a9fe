import os
from dataclasses import replace
from pathlib import Path

from ktui.model.kernel import Build, Failure
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench import share
from ktui.workbench.bench import Bench
from ktui.workbench.tuning.options import SweepOptions
from ktui.workbench.tuning.sweep import run_sweep
from tests.support.needs import SAMPLES
from tests.support.screen import running
from tests.support.scripts import write_script

REPORT, TRACE = SAMPLES / "profile/before.ktui-profile", SAMPLES / "gemm_relu_pipelined.trace.json.gz"


def kinds(bench, path):
    return [one.part.kind for one in share.open_share(bench, Location(str(path))).parts]


def written_outside_the_cache():
    homes = (os.environ[f"XDG_{name}_HOME"] for name in ("CONFIG", "STATE", "DATA"))
    return {
        path: path.stat().st_mtime_ns for home in homes for path in Path(home).rglob("*") if path.is_file()
    }


async def test_opening_fills_the_panes_runs_nothing_and_writes_only_to_the_cache(bench, tmp_path):
    script = write_script(
        tmp_path, "import os\nos.makedirs('ran', exist_ok=True)\nscale(256)(x)\n", target="sm_90a"
    )
    run_sweep(bench, script, SweepOptions({"block": [64, 128]}, compile_only=True))
    files = [script.location, *(Location(str(path)) for path in (TRACE, REPORT, SAMPLES / "saxpy.s"))]
    named = [replace(script, location=file) for file in files]
    share.save_share(share.gather_paths(bench, named, run=False), tmp_path / "a.ktui")
    assert kinds(bench, tmp_path / "a.ktui") == ["build", "sweep", "trace", "report", "assembly"]
    Path(script.location.path).write_text(f"open({str(tmp_path / 'opened')!r}, 'w')")
    before = written_outside_the_cache()
    with Bench() as fresh:
        async with running(fresh, tmp_path / "a.ktui") as app:
            await app.see("def scale(n, factor=2.0")
            await app.see("LowerTileOp")
            for key, text in (
                ("4", "main_kernel"),
                ("5", "instrumented"),
                ("6", "row_sums"),
                ("7", "compiled"),
                ("8", "no hazard found"),
            ):
                await app.press(key)
                await app.see(text)
            await app.press("2", "r")
            await app.said("saved build")
            await app.press("S")
            await app.see("Leave out")
            await app.answer(str(tmp_path / "again.ktui"))
            await app.said("Saved")
    assert sorted(kinds(bench, tmp_path / "again.ktui")) == sorted(kinds(bench, tmp_path / "a.ktui"))
    assert not (tmp_path / "opened").exists() and written_outside_the_cache() == before


async def test_saving_lists_what_goes_in_and_asks_before_replacing(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.ktui").write_text("precious")
    async with running(bench, TRACE, REPORT, size=(80, 24)) as app:
        await app.see("row_sums")
        await app.press("S")
        for text in ("1 trace", "2 report", "faults.cu", "versions", "Leave out"):
            await app.see(text)
        await app.press("tab")
        await app.answer("7")
        await app.said("no part 7")
        await app.see("Leave out")
        await app.answer("mine")
        await app.said("no part 7")
        await app.see("Leave out")
        await app.press("tab")
        await app.answer("1")
        await app.see("Replace it?")
        assert Path("mine.ktui").read_text() == "precious"
        await app.press("y")
        await app.said("Saved")
    assert kinds(bench, tmp_path / "mine.ktui") == ["report"]


async def test_two_reports_open_side_by_side(bench, tmp_path):
    files = [Location(str(path)) for path in (REPORT, REPORT.with_stem("after"))]
    share.save_share(share.gather(bench, files), tmp_path / "a.ktui")
    async with running(bench, tmp_path / "a.ktui") as app:
        await app.see("Profile · before")
        await app.see("Profile · after")


async def test_a_script_that_failed_shows_its_source_and_error(bench, tmp_path):
    failure = Failure("No module named 'fla'", "/srv/k.py", 1)
    build = Build(Script(Location("/srv/k.py")), "built", sources={"/srv/k.py": "import fla"}, error=failure)
    share.save_share(share.gather(bench, [build]), tmp_path / "a.ktui")
    async with running(bench, tmp_path / "a.ktui") as app:
        await app.see("import fla")
        await app.see("No module named")


async def test_a_damaged_file_and_an_empty_workbench_explain_themselves(bench, tmp_path):
    (tmp_path / "a.ktui").write_text("junk")
    async with running(bench, tmp_path / "a.ktui") as app:
        await app.until(lambda: "not a .ktui file" in app.text() or app.app._notifications)
        await app.press("S")
        await app.said("Nothing is open to share")
