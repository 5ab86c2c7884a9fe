import runpy

import pytest

from ktui.analysis.tuning.ranking import by_shape, winners
from ktui.model.location import Location
from ktui.workbench.correctness.diagnosis import diagnose_kernel, run_experiments
from ktui.workbench.correctness.prints import read_prints
from ktui.workbench.correctness.sanitizer import sanitize
from ktui.workbench.kernel.building import build_script
from ktui.workbench.tuning.freeze import freeze_configs
from ktui.workbench.tuning.options import SweepOptions
from ktui.workbench.tuning.rows import add_counters
from ktui.workbench.tuning.sweep import run_sweep
from tests.tuning.support import PLANTED, PLANTED_BUGS, UNSAFE, line_with, run_diagnosed, script

pytestmark = pytest.mark.gpu


def test_a_sweep_gives_every_row_its_status(bench, tmp_path):
    expected = [
        ({"bug": "fault"}, "crash"),
        ({"stages": 64}, "too-large"),
        ({"bug": "tile"}, "wrong"),
        ({"block": 24}, "compile-error"),
        ({"block": 64}, "ok"),
        ({"block": 64, "stages": 3}, "ok"),
        ({"block": 128}, "ok"),
    ]
    subject = script(PLANTED, "--size", "2048", "-k", "2048")
    sweep = run_sweep(bench, subject, SweepOptions(configs=tuple(config for config, _ in expected)))
    assert [trial.status for trial in sweep.trials] == [status for _, status in expected], sweep.trials
    assert "illegal" in sweep.trials[0].cause
    best = winners(sweep.rows)[0]
    assert best.retiming
    assert best.median_ms < sweep.baseline.median_ms

    module = tmp_path / "tuned.py"
    module.write_text(freeze_configs(bench, subject.location).module)
    choose = runpy.run_path(str(module))["best"]
    assert choose(M=2048, N=2048, K=2048)[:2] == (best.config, True)
    assert not choose(M=2048, N=2048, K=1024).checked


def test_one_sweep_tunes_several_shapes(bench):
    subject = script(PLANTED, "--size", "1024", "-k", "512")
    sweep = run_sweep(bench, subject, SweepOptions({"M": [1024, 256], "block": [32, 64]}))
    assert [(trial.status, trial.check.status) for trial in sweep.trials] == [("ok", "pass")] * 4, (
        sweep.trials
    )
    assert [len(group) for group in by_shape(sweep.rows)] == [2, 2]
    assert sorted(entry["shape"]["M"] for entry in freeze_configs(bench, subject.location).entries) == [
        256,
        1024,
    ]


@pytest.mark.whole_gpu
def test_counters_become_columns(bench):
    subject = script(PLANTED, "--size", "1024")
    sweep = run_sweep(bench, subject, SweepOptions({"block": [64], "bug": [None]}))
    (trial,) = add_counters(bench, subject, sweep, sweep.trials, symbols=("main_kernel",)).trials
    assert trial.counters["tensor_percent"] > 0


@pytest.mark.parametrize(
    ("pattern", "overrides", "args"), [*PLANTED_BUGS, ("race", {"bug": "race"}, ("--size", "2048"))]
)
def test_planted_bugs_are_named(bench, pattern, overrides, args):
    diagnosis = diagnose_kernel(run_diagnosed(bench, script(PLANTED, *args, **overrides)))
    assert diagnosis.pattern.name == pattern, diagnosis.pattern


def test_experiments(bench):
    small, ragged, _ = run_experiments(bench, script(bug="edge"), "shapes")
    assert (small.passed, ragged.failed) == (True, True), (small, ragged)
    on, off = run_experiments(bench, script(PLANTED, "--size", "2048", "-k", "2048", block=64), "pipelining")
    assert on.passed and off.passed
    assert on.median_ms and off.median_ms


def test_a_million_printed_lines_all_arrive(bench):
    kernel = run_diagnosed(bench, script(UNSAFE, bug="flood"))
    prints = read_prints(bench, Location(kernel.extras.print_log))
    assert (kernel.evidence, kernel.timing) == ("instrumented", None)
    assert (len(prints.groups), prints.lines) == (4096, 4096 * 256)


def test_printed_assertions_fold_onto_their_line(bench):
    kernel = run_diagnosed(bench, script(UNSAFE, bug="assert"))
    failure = read_prints(bench, Location(kernel.extras.print_log)).messages[0]
    assert (failure.text, failure.line) == ("row too large", line_with(UNSAFE, "# asserts"))
    assert failure.count > 1


@pytest.mark.parametrize(
    ("bug", "tool", "marks"),
    [
        ("bounds", "memcheck", {"# stores the row"}),
        ("race", "racecheck", {"# fills the tile", "# stores the row"}),
    ],
)
def test_sanitizer_reports_land_on_lines(bench, bug, tool, marks):
    subject = script(UNSAFE, bug=bug)
    report = sanitize(bench, subject, build_script(bench, subject).kernels[0])
    finding = report.findings[0]
    assert finding.tool == tool, report
    assert {finding.line, finding.other_line} - {None} == {line_with(UNSAFE, mark) for mark in marks}, report
