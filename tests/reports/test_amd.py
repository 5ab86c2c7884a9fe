"""What rocprofv3 and rocprof-compute write."""

import csv
import gzip
import json
import re
import statistics
import sys

import pytest

from ktui.config import Config
from ktui.model.errors import InputError, SubjectError
from ktui.model.location import Location
from ktui.model.report import CaptureOptions
from ktui.workbench import reports
from ktui.workbench.bench import Bench
from tests.reports import exports
from tests.support import needs

CONFLICTS = [("SQ_LDS_IDX_ACTIVE", 2e6), ("SQ_LDS_IDX_ACTIVE", 2e6), ("SQ_LDS_BANK_CONFLICT", 3e6)]


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def run(tmp_path):
    (tmp_path / "7_agent_info.csv").write_text(exports.AGENTS)
    (tmp_path / "7_kernel_trace.csv").write_text("".join(exports.kernel_trace_lines(4)))
    return tmp_path


def test_a_kernel_trace_equals_rocprofv3s_own_statistics(load):
    folder = needs.shared_data("rocprofv3/flash_attn")
    own = {
        r["Name"]: (int(r["Calls"]), int(r["TotalDurationNs"]))
        for r in rows_of(folder / "discover_kernel_stats.csv")
    }
    for path in (folder, folder / "discover_kernel_trace.csv", folder / "discover_kernel_stats.csv"):
        groups = reports.longest_first(load(path))
        assert {group.typical.kernel: (group.count, group.total_ns) for group in groups} == own
    attention = groups[0].typical
    assert (attention.device, attention.warp_size) == ("AMD Instinct MI350X (gfx950)", 64)
    assert attention.figures["registers_per_thread"] == 248 and "doubled" in load(folder).notes[0]


def test_the_grid_is_in_workgroups_and_occupancy_names_its_limit(load, run):
    launch = load(run).launches[0]
    assert (launch.name, launch.duration_ns, launch.grid, launch.block) == (
        "gemm",
        8000,
        (1024, 2, 1),
        (64, 4, 1),
    )
    assert (launch.figures["theoretical_occupancy_percent"], launch.occupancy_limiters) == (25, ("LDS",))


@pytest.mark.parametrize("table", ["2.1_Speed-of-Light", "7.2_Wavefront_Runtime_Stats"])
def test_metrics_equal_amds_own_tables(bench, load, table):
    folder = needs.shared_data("rocprof-compute/analysed")
    report = load(folder)
    launches = list(reports.detail_launches(bench, report, report.launches))
    compared = 0
    for row in rows_of(folder / f"{table}.csv"):
        name, per_wave = row["Metric"], "per wave" in row["Unit"]
        values = [
            each.metrics[name] / (each.metrics["Total Wavefronts"] if per_wave else 1)
            for each in launches
            if name in each.metrics
        ]
        if values:
            compared += 1
            assert statistics.fmean(values) == pytest.approx(float(row["Avg"]), abs=0.006), name
        if "Peak" in row and (peak := launches[0].metrics.get(f"{name}, peak")):
            # That version of AMD's tool gives the peaks of sparse products for these.
            is_sparse = name.startswith("MFMA") and name.endswith(("16)", "Int8)"))
            assert peak * (2 if is_sparse else 1) == pytest.approx(float(row["Peak"])), name
    assert compared == {"2": 30, "7": 6}[table[0]]


def test_figures_are_amds_metrics_and_findings_use_amds_words(load):
    launches = load(needs.shared_data("rocprof-compute/analysed")).launches
    assert sum(launch.duration_ns for launch in launches) == 362082.25 * 8
    for mean, values in (
        (71.2, [launch.levels[1].hit_percent for launch in launches]),
        (7.26, [launch.levels[3].percent for launch in launches]),
        (21.71, [launch.figures["achieved_occupancy_percent"] for launch in launches]),
        (24.93, [launch.pipes["VALU"] for launch in launches]),
    ):
        assert statistics.fmean(values) == pytest.approx(mean, abs=0.006)
    said = " ".join(map(reports.launch_summary, launches)).lower()
    assert "lds bank conflicts: 1.9×" in said and "1 workgroup for 80 cus" in said
    assert not any(word in said for word in ("warp", "shared memory", "multiprocessor", "tensor core"))


def test_each_layout_of_a_workload(load):
    long, wide, rounded = (
        load(needs.shared_data(f"rocprof-compute/{name}"))
        for name in ("mi300x_long", "mi350_wide", "mi300x_wide")
    )
    for report in (long, wide, rounded):
        assert [(each.kernel[-5:], each.grid) for each in report.launches] == [(" int)", (4096,))] * 3
        assert report.launches[0].levels[0].written_bytes == pytest.approx(8 * 2**20, rel=0.01)
    assert long.launches[0].levels[0].read_bytes == pytest.approx(8 * 2**20, rel=0.01)
    assert wide.launches[0].levels[0].read_bytes is None, "the size of gfx950's requests was not counted"
    assert rounded.launches[0].duration_ns is None and "rounded" in rounded.notes[0]


def test_an_analysis_database(load):
    report = load(needs.shared_data("rocprof-compute/mi350_analysis.db.xz"))
    longest = reports.longest_first(report)[0]
    assert (len(report.launches), len(reports.longest_first(report)), longest.total_ns) == (10, 7, 802_489)
    launch = longest.typical
    assert [round(level.percent, 2) for level in launch.levels] == [13.06, 11.11, 28.78, 3.26]
    assert (launch.grid, round(launch.figures["compute_percent"], 2)) == ((256,), 6.02)


def test_two_counters_of_lds(load):
    folder = needs.shared_data("rocprofv3/ds_read_b64")
    rows, launches = rows_of(folder / "lds_conflict_counter_collection.csv"), load(folder).launches
    own = [float(row["Counter_Value"]) for row in rows if row["Counter_Name"] == "SQ_INSTS_LDS"]
    assert [launch.figures["shared_instructions"] for launch in launches] == own
    assert own[-1] and "shared_bytes_per_block" not in launches[-1].figures, "it uses LDS, so 0 is no size"


def test_passes_are_joined_and_only_a_counters_instances_add_up(load, tmp_path):
    again = [("SQ_LDS_BANK_CONFLICT", 5), ("GRBM_GUI_ACTIVE", 8 * 18_000)]
    for number, counters in enumerate((CONFLICTS, again), 1):
        (folder := tmp_path / f"pmc_{number}" / "node").mkdir(parents=True)
        (folder / f"{number}_agent_info.csv").write_text(exports.AGENTS)
        (folder / f"{number}_counter_collection.csv").write_text(exports.counter_collection(counters, number))
    (launch,) = load(tmp_path).launches
    assert launch.figures["shared_ratio"] == 4
    assert launch.figures["shared_percent"] == pytest.approx(100 * 4e6 / 18_000 / 304)
    assert reports.analyze(launch).findings[0].title == "LDS bank conflicts: 4.0× the ideal cycles"


def test_samples_without_and_with_the_names_of_their_kernels(bench, load, run):
    (launch,) = load(needs.shared_data("rocprofv3/pc_sampling_stochastic.csv")).launches
    waits = sum(stall.percent for stall in launch.stalls if stall.reason.endswith(" wait"))
    assert (launch.figures["samples"], round(waits * 0.97)) == (97, 71)
    (run / "7_pc_sampling_stochastic.csv").write_text(exports.SAMPLES)
    (run / "k.hip").write_text("c = a + b;\nuse(load());\n")
    report = load(run)
    gemm, add = reports.detail_launches(bench, report, report.launches)
    assert (gemm.name, gemm.repeats, gemm.stalls[0].reason, add.stalls[0].reason) == (
        "gemm",
        2,
        "memory wait",
        "issued",
    )
    assert reports.source_hotspots(gemm.details)[0].text == "use(load());"


@pytest.mark.parametrize("schema", [3, 4])
def test_rocpd_gives_what_the_tables_give(ktui, load, run, tmp_path_factory, schema):
    folder = tmp_path_factory.mktemp("rocpd")
    traced = exports.write_rocpd(folder / "7_results.db", schema)
    assert load(traced).launches == load(folder).launches == load(run).launches
    assert exports.SECRET not in ktui("trace", traced, "--json").stdout
    (counted,) = load(exports.write_rocpd(folder / "counted.db", schema, CONFLICTS)).launches
    assert counted.figures["shared_ratio"] == 4


def test_a_trace_as_people_save_it_or_cut_it(load, run):
    text, whole = (run / "7_kernel_trace.csv").read_text(), load(run).launches
    rows = list(csv.reader(text.splitlines()))
    resaved = "My run\r\n\r\n" + "\r\n\r\n".join(
        ";".join(row) for row in [map(str.upper, rows[0]), *rows[1:]]
    )
    forms = {
        "7_a.csv": resaved.encode("utf-16"),
        "7_b.txt": text.encode("utf-8-sig"),
        "7_c.gz": gzip.compress(text.encode()),
    }
    for name, data in forms.items():
        (run / name).write_bytes(data)
        assert load(run / name).launches == whole
    spelled = re.sub(r"\d{17}", lambda time: f'"{int(time[0]):,}"', text)
    (run / "7_summed.csv").write_text(spelled + "Total,,,,,,5,9" + "," * 11 + "\n")
    assert load(run / "7_summed.csv").launches == whole
    (run / "cut.csv").write_text(text[:-30])
    assert len(load(run / "cut.csv").launches) == 3 and "truncated" in load(run / "cut.csv").partial


def test_a_trace_and_counters_are_not_compared(load, run, tmp_path_factory):
    counted = tmp_path_factory.mktemp("counted") / "counter_collection.csv"
    counted.write_text(exports.counter_collection(CONFLICTS))
    with pytest.raises(InputError, match="timed by"):
        reports.diff_reports(load(run), load(counted))


_ROCPROFV3 = """#!{python}
import json, os, sys
from pathlib import Path
sys.path.insert(0, {root!r})
from tests.reports import exports
argv = sys.argv[1:]
if argv == ["--version"] or argv == ["-L"]:
    print("version: 1.0.0\\nSQ_WAVES SQ_LDS_IDX_ACTIVE SQ_LDS_BANK_CONFLICT")
    sys.exit()
with open(Path(__file__).with_name("calls"), "a") as calls:
    print(json.dumps(argv), file=calls)
if argv[-1] != "idle":
    (folder := Path(argv[argv.index("-d") + 1], "node")).mkdir(parents=True)
    (folder / f"{{os.getpid()}}_agent_info.csv").write_text(exports.AGENTS)
    counters = [each for each in {counters} if each[0] in argv] or [("SQ_WAVES", 1)]
    name, text = "kernel_trace", "".join(exports.kernel_trace_lines(4))
    if "--pmc" in argv:
        name, text = "counter_collection", exports.counter_collection(counters)
    (folder / f"{{os.getpid()}}_{{name}}.csv").write_text(text)
"""


def test_a_capture_scans_then_counts_the_longest_kernel(tmp_path):
    tool = tmp_path / "rocprofv3"
    tool.write_text(_ROCPROFV3.format(python=sys.executable, root=str(needs.ROOT), counters=CONFLICTS))
    tool.chmod(0o755)
    with Bench(Config(tools={"rocprofv3": str(tool), "ncu": "/absent"})) as bench:
        report = reports.profile(bench, reports.Program(("./app", "a b")), CaptureOptions(top=1))
        assert reports.load_report(bench, Location(report.location.path)).launches[0].terms
        with pytest.raises(SubjectError, match="No kernels were profiled"):
            reports.profile(bench, reports.Program(("./app", "idle")))
    first = report.launches[0]
    assert (len(report.launches), report.evidence) == (4, "measured")
    assert (first.figures["shared_ratio"], first.duration_ns, first.grid) == (4, 8000, (1024, 2, 1))
    scan, waves, lds, _ = map(json.loads, (tmp_path / "calls").read_text().splitlines())
    assert scan[0] == "--kernel-trace" and scan[-3:] == lds[-3:] == ["--", "./app", "a b"]
    assert waves[:6] == [
        "--pmc",
        "SQ_WAVES",
        "--kernel-include-regex",
        r"\b(gemm)\b",
        "--kernel-iteration-range",
        "[1-1]",
    ]
