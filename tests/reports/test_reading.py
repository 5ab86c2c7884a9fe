import bz2
import contextlib
import csv
import gzip
import io
import lzma
import re
import shutil
import zlib

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from ktui.formats.spreadsheet import number_reader
from ktui.hosts.host import Host
from ktui.model.errors import InputError, UnavailableError
from ktui.model.kernel_names import bare_name
from ktui.model.location import Location
from ktui.model.report import Details, Instruction, SourceLine
from ktui.vendors.ascend import msprof_tables
from ktui.vendors.nvidia.onhost import ncu_framing, ncu_library
from ktui.vendors.nvidia.reports import csv_export
from ktui.workbench import reports
from ktui.workbench.files.kinds import kind_of, probe
from ktui.workbench.reports import loading, saved
from tests.reports.support import BEFORE, DATA, NSYS_TABLE
from tests.support import needs
from tests.support.sshd import remote, sshd  # noqa: F401

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


@pytest.fixture
def read(bench, tmp_path):
    def write_and_load(name, data):
        (tmp_path / name).write_bytes(data)
        return reports.load_report(bench, Location(str(tmp_path / name)))

    return write_and_load


def test_figures_match_the_known_answers(load, recorded):
    copy, gather, transpose, polynomial, scale = load(recorded("planted-before")).launches
    assert gather.duration_ns == pytest.approx(788_800, rel=1e-3) and gather.figures["global_ratio"] == 4.5
    assert transpose.figures["shared_ratio"] == 16.5 and transpose.busiest_level.name == "Shared"
    assert copy.busiest_level.name == "DRAM" and copy.levels[0].read_bytes == pytest.approx(2**27, rel=0.01)
    assert next(iter(polynomial.opcodes)) == "F2F" and scale.grid == (8, 1, 1)
    assert sum(stall.percent for stall in gather.stalls) == pytest.approx(100)


def test_details_hold_metrics_rules_and_code(bench, load, recorded):
    report = load(recorded("planted-before"))
    details = reports.detail_launch(bench, report, reports.find_launch(report, "transpose")).details
    assert len(details.metrics) > 1500 and not any(name.startswith("breakdown:") for name in details.metrics)
    assert details.rules and not any(
        "@url" in rule.message or "@section" in rule.message for rule in details.rules
    )
    worst = max(details.instructions, key=lambda each: each.costs.get("bank-conflicts", 0))
    assert worst.text.startswith("LDS") and "ld.shared" in worst.intermediate
    assert not any(re.search(r"BRA 0x\w{9}", each.text) for each in details.instructions)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"hello\n", "text file"),
        (POINTER, "Git LFS pointer"),
        (b"NV", "truncated"),
        (b"NVR\0\x02\0\0\0\x08\x07", "no launches"),
        (b"NVR\0\x02\0\0\0\x08\x07\xff\xff", "truncated"),
        (zstandard.compress(b"something else"), "not an Nsight Compute report"),
    ],
)
def test_impostors_are_named(read, data, cause):
    needs.module("ncu_report")
    with pytest.raises(InputError, match=cause):
        read("a.NCU-REP", data)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_truncated_report_keeps_its_whole_launches_and_exits_2(ktui, recorded, tmp_path, compressed):
    data = recorded("planted-before").read_bytes()
    data = zstandard.compress(data) if compressed else data
    (tmp_path / "cut 中.ncu-rep").write_bytes(data[: len(data) * 4 // 5])
    outcome = ktui("report", tmp_path / "cut 中.ncu-rep", "--json")
    assert outcome.status == 2 and outcome.json["partial"] and "truncated" in outcome.stderr
    assert 0 < len(outcome.json["launches"]) < 5 and outcome.json["launches"][0]["duration_ns"] > 0


@pytest.mark.parametrize(
    ("way", "suffix"), [(gzip, ".GZ"), (lzma, ".xz"), (bz2, ".bz2"), (zstandard, ".zst")]
)
def test_compressed_reports_open_as_they_are(bench, read, tmp_path, way, suffix):
    table = (DATA / "relax.details.csv").read_bytes()
    report = read(f"a.csv{suffix}", way.compress(table[:900]) + way.compress(table[900:]))
    assert (report.location.name, report.partial) == (f"a.csv{suffix}", "")
    assert kind_of(probe(bench, report.location)) == "report"
    assert reports.detail_launch(bench, report, report.launches[0]).details.rules
    with pytest.raises(InputError, match=rf"b\.ncu-rep\{suffix} is truncated"):
        read(f"b.ncu-rep{suffix}", way.compress(table)[:11])


def test_a_cut_xz_report_keeps_the_launches_that_unpack(read):
    needs.module("ncu_report")
    data = needs.shared_data("ncu/planted-before.ncu-rep.xz").read_bytes()
    whole, cut = read("a.ncu-rep.xz", data), read("a.ncu-rep.xz", data[:-8])
    assert (len(whole.launches), whole.partial, len(cut.launches)) == (
        5,
        "",
        5,
    ) and "truncated" in cut.partial
    assert 0 < len(read("a.ncu-rep.xz", data[: len(data) * 9 // 10]).launches) < 5


def test_a_damaged_launch_costs_only_itself(read, recorded):
    data = bytearray(recorded("planted-basic").read_bytes())
    data[240_220:249_220] = b"\xff" * 9000
    report = read("a.ncu-rep", data)
    assert [launch.failed for launch in report.launches] == [False, False, False, True, False]
    assert "launch 3" in report.partial


def test_source_that_a_report_lacks_is_borrowed_only_from_its_folder(bench, tmp_path):
    (tmp_path / "reports").mkdir()
    for path in ("reports/k.cu", "elsewhere.cu"):
        (tmp_path / path).write_text("int x;")
    named = [SourceLine("/build/k.cu", 1), SourceLine(str(tmp_path / "elsewhere.cu"), 1)]
    details = Details(instructions=tuple(Instruction(0, reported=source) for source in named))
    found = loading._borrow_sources(bench, Location(str(tmp_path / "reports" / "a.ncu-rep")), details)
    assert found.sources == {"/build/k.cu": "int x;"} and found.borrowed == ("/build/k.cu",)


def test_the_content_counts_and_not_the_suffix(read, recorded):
    data = recorded("planted-basic").read_bytes()
    assert len(read("plain.ncu-repz", data).launches) == len(read("no-suffix", data).launches) == 5


def test_the_framing_shows_every_cut_inside_a_block(recorded):
    data = recorded("planted-basic").read_bytes()
    assert ncu_framing.walk(io.BytesIO(data)) == (len(data), 5)
    whole = [
        size for size in range(11, len(data), 97) if ncu_framing.walk(io.BytesIO(data[:size]))[0] == size
    ]
    assert not whole


@given(st.binary(max_size=200))
def test_the_framing_walk_stays_inside_any_file(tail):
    assert ncu_framing.walk(io.BytesIO(b"NVR\0\0\0\0\0" + tail)).whole_bytes <= 8 + len(tail)


def test_the_copy_of_the_library_beside_ncu_is_found(tmp_path, monkeypatch):
    folder = tmp_path / "cuda" / "nsight-compute-2025.1" / "extras" / "python"
    folder.mkdir(parents=True)
    (folder / "ncu_report.py").write_text("own = True")
    monkeypatch.setattr("sys.path", [])
    monkeypatch.delitem(ncu_library.sys.modules, "ncu_report", raising=False)
    assert ncu_library.import_library(str(tmp_path / "cuda" / "bin" / "ncu")).own
    del ncu_library.sys.modules["ncu_report"]


def test_without_the_library_the_error_says_how_to_get_it(bench, recorded, monkeypatch):
    def absent(*_):
        raise UnavailableError("ncu_report was not found.", looked_in=("/opt/nvidia",))

    call = Host.call

    def without_library(host, job, **options):
        return absent() if "ncu_reader" in job.name else call(host, job, **options)

    monkeypatch.setattr(Host, "call", without_library)
    with pytest.raises(UnavailableError, match=r"(?s)local: /opt/nvidia.*pip install ncu-report"):
        reports.load_report(bench, Location(str(recorded("planted-basic"))))


def test_a_report_on_another_host(remote, recorded):  # noqa: F811
    report = reports.load_report(remote, Location(str(recorded("planted-basic")), "gpu1"))
    details = reports.detail_launch(remote, report, report.launches[4]).details
    assert report.location.host == "gpu1" and details.metrics["launch__grid_size"].value == 8


def test_a_report_that_was_replaced_is_not_mixed_with_the_old_one(bench, read, recorded, tmp_path):
    report = read("a.ncu-rep", recorded("planted-basic").read_bytes())
    shutil.copy(DATA / "faults-after.ncu-repz", tmp_path / "a.ncu-rep")
    with pytest.raises(InputError, match="changed since"):
        reports.detail_launch(bench, report, report.launches[0])


def resave(text, delimiter, decimal):
    def cell(value):
        return (
            value.replace(",", "").replace(".", decimal) if re.fullmatch(r"[\d,]+(\.\d+)?", value) else value
        )

    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(map(cell, row) for row in csv.reader(io.StringIO(text)))
    return out.getvalue()


@pytest.mark.parametrize(
    ("delimiter", "decimal", "encoding", "lead"),
    [
        (",", ".", "utf-8-sig", ""),
        (";", ",", "cp1252", "sep=;\r\n"),
        ("\t", ".", "utf-16", "==PROF== Connected\r\n"),
    ],
)
def test_csv_as_a_spreadsheet_saves_it(read, load, recorded, delimiter, decimal, encoding, lead):
    text = needs.shared_data("ncu/planted-before.raw.csv").read_text()
    launches = read("a.CSV", (lead + resave(text, delimiter, decimal)).encode(encoding)).launches
    for exported, original in zip(launches, load(recorded("planted-before")).launches, strict=True):
        assert (exported.name, exported.grid) == (original.name, original.grid)
        assert exported.duration_ns == pytest.approx(original.duration_ns)
        for key in ("clock_hz", "shared_bytes_per_block", "global_sectors", "peak_bytes_per_second"):
            assert exported.figures[key] == pytest.approx(original.figures[key], rel=1e-3)


def test_a_cut_csv_is_partial_and_nan_is_not_measured(read):
    text = needs.shared_data("ncu/planted-basic.raw.csv").read_text()
    report = read("a.csv", text[:-500].encode())
    assert report.partial and len(report.launches) == 4
    (failed,) = read("b.csv", b'ID,Kernel Name,gpu__time_duration.sum\n,,us\n0,"f(int)",nan\n').launches
    assert failed.failed and reports.launch_record(failed)["duration_ns"] is None


def test_columns_may_move_but_the_row_of_units_must_stay(read):
    (moved,) = read("a.csv", b"GPU__TIME_DURATION.SUM, kernel name, id\nms,,\n1.5,f(int),0.0\n").launches
    assert (moved.name, moved.duration_ns) == ("f", 1_500_000)
    with pytest.raises(InputError, match="unit of gpu__time_duration"):
        read("b.csv", b"ID,Kernel Name,gpu__time_duration.sum\n0,f,1.5\n")


def test_the_details_and_source_pages(bench, load):
    report = load(DATA / "relax.details.csv")
    (relax,) = report.launches
    assert relax.duration_ns == pytest.approx(138_000, rel=0.01) and relax.occupancy_limits["warp slots"] == 8
    assert reports.analyze(relax).findings[0].id == "divergence"
    assert reports.detail_launch(bench, report, relax).details.rules
    (listed,) = load(DATA / "pick_field.source.csv").launches
    finding = reports.analyze(listed).findings[0]
    assert (finding.id, str(finding.source), listed.duration_ns) == ("uncoalesced", "faults.cu:12", None)


CELLS = st.sampled_from(
    ["", "0", "-1", "1,5", "nan", "1e400", "1e300", "(1, 2", "x", "0x10", "%", "us", '"', "²"]
)
HEADERS = [
    "ID,Kernel Name,Grid Size,gpu__time_duration.sum,launch__grid_dim_x,memory_l1_wavefronts_shared_ideal",
    "ID,Kernel Name,Metric Name,Metric Unit,Metric Value,Rule Name",
    "Kernel Name,k\nAddress,Source,# Samples,stall_wait,Instructions Executed",
]


@given(st.sampled_from(HEADERS), st.lists(st.lists(CELLS, max_size=7), max_size=5))
def test_any_table_is_read_or_refused(header, rows):
    with contextlib.suppress(InputError):
        launches, _ = csv_export.parse("\n".join([header, *map(",".join, rows)]))
        assert len(launches) <= len(rows)
        assert not [c for each in launches for c in reports.analyze(each).checks if c.status == "failed"]


@given(st.lists(st.lists(CELLS, max_size=6), max_size=5))
def test_any_msprof_table_is_read_or_refused(rows):
    header = "Name,Duration(us),Block Dim,aic_mac_ratio,aic_time(us)"
    with contextlib.suppress(InputError):
        table = msprof_tables.parse_table("\n".join([header, *map(",".join, rows)]))
        assert len(list(msprof_tables.make_launches([table], 0, "op"))) <= len(rows)


@given(st.floats(-1e12, 1e12), st.booleans())
def test_numbers_survive_either_decimal_mark(value, comma):
    text = f"{value:,.4f}".translate(str.maketrans(",.", ".,") if comma else {})
    assert number_reader([text])(text) == pytest.approx(value, abs=1e-4)


def test_groups_of_spaces_do_not_hide_a_decimal_comma():
    assert number_reader(["1\u202f979,5000"])("1 979,5000") == 1979.5


def test_only_the_values_of_the_details_page_tell_its_decimal_mark(read):
    header = "ID;Kernel Name;CC;Metric Name;Metric Unit;Metric Value"
    (launch,) = read("a.csv", f"{header}\n0;f;9,0;Duration;us;1.5\n0;f;9,0;Grid Size;;8\n".encode()).launches
    assert launch.duration_ns == 1500


def test_tasks_without_names_stay_apart(read):
    launches = read("a.csv", b"Op Name,Task Duration(us),Block Dim\n,1,8\n,3,8\n").launches
    assert [launch.duration_ns for launch in launches] == [1000, 3000]


def test_bare_names():
    assert bare_name("void at::(anonymous namespace)::fill<(int)4, a<b>>(T1, x::y)") == "fill"


def test_msprof_task_tables(load):
    folder = needs.shared_data("traces/ascend_profiler")
    details, summary = load(folder / "kernel_details.csv"), load(folder / "op_summary.csv")
    assert (len(details.launches), len(summary.launches)) == (191, 21)
    first = details.launches[0]
    assert first.duration_ns == pytest.approx(53_741) and first.pipes["mte3 (vector core)"] == pytest.approx(
        66.7
    )
    assert [check.analyzer for check in reports.analyze(first).checks] == ["bound"]


@pytest.mark.parametrize(
    "header",
    [
        "OP NAME,TASK DURATION(US),BLOCK DIM,AIC_MAC_RATIO,AIC_TIME(US),AIC_L1_READ_BW(GB/S)",
        "op_name, task duration (µs) ,BlockDim,aic mac ratio,aic time\uff08us\uff09,aic l1 read bw (gb/s)",
    ],
)
def test_msprof_titles_and_digits_as_people_retype_them(read, header):
    (launch,) = read("a.csv", f"{header}\nMatMul,\uff11\uff12\uff0e5,8,0.5,10,2\n".encode()).launches
    assert (launch.name, launch.duration_ns, launch.grid) == ("MatMul", 12_500, (8,))
    assert (launch.pipes, launch.levels[0].read_bytes) == (
        {"cube (cube core)": 50},
        pytest.approx(20_000 * 1.024**3),
    )


def test_the_times_of_nsight_systems(read):
    assert read("a.csv", NSYS_TABLE.replace("(ns)", "(us)").encode()).launches[1].duration_ns == 1.5e6
    cut = read("b.csv", NSYS_TABLE[:-20].encode())
    assert cut.partial and [launch.signature for launch in cut.launches] == [
        "void scale<float>(float *, int)"
    ]


def test_an_msprof_op_folder_is_one_launch_per_operator(bench, load, tmp_path):
    root = tmp_path / "OPPROF_1"
    for name, ratio in (("add", 0.2), ("matmul", 0.9)):
        folder = root / name / "0"
        folder.mkdir(parents=True)
        (folder / "OpBasicInfo_1.csv").write_text(
            f"Op Name,Op Type,Task Duration(us),Block Dim,Current Freq,\n{name},mix,21.5,2,1800,\n"
        )
        (folder / "PipeUtilization_1.csv").write_text(
            "block_id,sub_block_id,aic_time(us),aic_cube_ratio,aic_mte2_ratio,aiv_vec_ratio,\n"
            f"0,cube0,10,{ratio},0.3,NA,\n1,cube0,20,{ratio},0.5,NA,\n0,vector0,NA,NA,NA,0.1,\n"
        )
    assert kind_of(probe(bench, Location(str(root)))) == "report"
    add, matmul = load(root).launches
    assert matmul.pipes == pytest.approx(
        {"cube (cube core)": 90, "mte2 (cube core)": 40, "vector (vector core)": 10}
    )
    assert [reports.analyze(each).findings[0].id for each in (add, matmul)] == [
        "latency-bound",
        "compute-bound",
    ]
    assert load(root / "add" / "0" / "PipeUtilization_1.csv").launches[0].duration_ns == 21_500


def test_a_saved_profile_keeps_everything(bench, read, load):
    original = load(BEFORE)
    assert read("copy", reports.pack_report(bench, original)).launches == original.launches


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (BEFORE.read_bytes()[:5000], "truncated"),
        (b"ktui-profile 3\n", "newer ktui"),
        (b"ktui-profile 1\n" + zlib.compress(b'{"vendor": 1}'), "damaged"),
        (POINTER, "Git LFS"),
    ],
    ids=["cut", "newer", "damaged", "pointer"],
)
def test_a_bad_saved_profile_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        saved.decode(data, Location("a"))
