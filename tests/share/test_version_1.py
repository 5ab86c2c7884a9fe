"""Files that version 1 of each format wrote. Every later ktui must open them whole, so never rewrite them."""

import json
import shutil
from pathlib import Path

from ktui.agent.skills import SkillFolder
from ktui.hosts import memory
from ktui.model.debug import Watch
from ktui.model.location import Location
from ktui.storage.folders import data_folder, state_folder
from ktui.workbench import reports, share
from ktui.workbench.correctness.diagnosis import diagnose_kernel
from ktui.workbench.debug import store as watches
from ktui.workbench.tuning.history import StoredStudy
from ktui.workbench.tuning.records import export_record
from ktui.workbench.tuning.store import TuningStore
from tests.support.needs import SAMPLES

STORED = Path(__file__).parent / "data" / "v1"


def holds(now, then):
    """Keys may have been added since."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_the_tuning_store_exports_what_it_did_then():
    shutil.copy(STORED / "tuning.sqlite", data_folder())
    store, then = TuningStore(), json.loads((STORED / "sweeps.json").read_text())
    studies = store.studies(then["sweeps"][0]["script"])
    now = export_record([StoredStudy(study, tuple(store.trials(study)), True) for study in studies])
    for sweep in then["sweeps"]:
        for trial, stored in zip(sweep["trials"], store.trials(studies.pop(0)), strict=True):
            # An export widens each config by the script's other sweeps.
            trial["config"] = {name: trial["config"][name] for name in stored.config}
    assert holds(json.loads(json.dumps(now)), then)
    assert [len(sweep["trials"]) for sweep in now["sweeps"]] == [2, 4]


def test_watches():
    shutil.copy(STORED / "watches.json", data_folder())
    kept = watches.recall()
    assert (kept.watches, kept.breakpoints) == ((Watch("v0", "bf16"),), ("saxpy",))
    assert (kept.program, kept.folder, kept.debugger) == ("./app", "/srv/app", "gdb")


def test_hosts():
    shutil.copy(STORED / "hosts.json", state_folder())
    assert memory.recall("gpu1", "picked") == "/opt/venv/bin/python"


def test_installed_skills_are_still_known_as_ours_and_unedited(tmp_path):
    folder = SkillFolder(shutil.copytree(STORED / "skills", tmp_path / "skills"))
    assert folder.state("ktui-example") == "outdated"
    assert folder.update("ktui-example", force=False).outcome == "removed"
    assert list(folder.path.iterdir()) == []


def test_a_share_with_the_parts_that_the_one_from_a_gpu_lacks(bench):
    build, sweep, *files = share.open_share(bench, Location(str(STORED / "cpu.ktui"))).parts
    diagnosis = diagnose_kernel(build.content.kernels[0])
    assert diagnosis.pattern.name == "one-tile" and diagnosis.observation.comparison.map
    assert [trial.status for trial in sweep.content.trials] == ["ok", "wrong", *["compile-error"] * 2]
    assert [one.part.kind for one in files] == ["passes", "binary", "assembly", "prints"]
    assert all(Path(one.content.path).exists() for one in files)


def test_builds_and_profiles_gain_their_language(bench):
    build, report, _ = share.open_share(bench, Location(str(STORED.parent / "h200-v1.ktui"))).parts
    assert [kernel.language for kernel in build.content.kernels] == ["tilelang"]
    (launch,) = reports.load_report(bench, report.content).launches
    assert launch.language == "tilelang"
    plain = reports.load_report(bench, Location(str(SAMPLES / "profile" / "before.ktui-profile")))
    assert {launch.language for launch in plain.launches} == {""}
