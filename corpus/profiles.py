"""Opens every profiler's file below some folders, and compares its totals with a count made without ktui.

python -m corpus.profiles FOLDER...
"""

import contextlib
import csv
import gzip
import hashlib
import json
import re
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from ktui.model.errors import KtuiError
from ktui.model.location import Location
from ktui.workbench import reports
from ktui.workbench.bench import Bench
from ktui.workbench.timeline.opening import open_trace
from ktui.workbench.timeline.study import study_trace

FILES_TARGET = 50
_NANOSECONDS = {"n": 1, "u": 10**3, "m": 10**6, "s": 10**9}
_QUERIES = {
    "nsys export": 'SELECT count(*), sum("end" - start) FROM CUPTI_ACTIVITY_KIND_KERNEL',
    "rocpd": 'SELECT count(*), sum("end" - start) FROM rocpd_kernel_dispatch',
    "rocprof-compute database": "SELECT count(*), sum(end_timestamp - start_timestamp) FROM compute_dispatch",
}

Count = tuple[str, int, float]
"""The kind of file, its launches and their nanoseconds. Of a thread trace, its instructions and stalls."""


def count_table(path: Path) -> Count:
    with path.open(newline="") as file:
        rows = ({title.lower(): cell for title, cell in row.items() if title} for row in csv.DictReader(file))
        dispatches = {}
        for row in rows:
            dispatches.setdefault(row["dispatch_id"], row)
    times = [
        Decimal(row.get("end_timestamp") or 0) - Decimal(row.get("start_timestamp") or 0)
        for row in dispatches.values()
        # A spreadsheet has rounded some files' timestamps, which leaves them no time.
        if "E+" not in row.get("end_timestamp", "")
    ]
    kind = re.search("pmc_perf|counter_collection|kernel_trace", path.name)[0]
    return f"{kind}.csv", len(dispatches), float(sum(times))


def count_database(path: Path) -> Count | None:
    with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
        for kind, query in _QUERIES.items():
            with contextlib.suppress(sqlite3.DatabaseError):
                return kind, *database.execute(query).fetchone()
    return None


def count_json(path: Path) -> Count | None:
    document = json.loads(gzip.decompress(path.read_bytes()))
    if "rocprofiler-sdk-tool" in document:
        found = [
            d for one in document["rocprofiler-sdk-tool"] for d in one["buffer_records"]["kernel_dispatch"]
        ]
        return "rocprofv3 JSON", len(found), sum(d["end_timestamp"] - d["start_timestamp"] for d in found)
    kernels = [event for event in document.get("traceEvents", ()) if event.get("cat") == "kernel"]
    return "torch trace", len(kernels), 1000 * sum(event["dur"] for event in kernels)


def count_text(path: Path) -> Count:
    data = path.read_bytes()
    text = data.decode("utf-16" if data.startswith(b"\xff\xfe") else "latin-1")
    times = re.findall(r"(?m)^ +(?:Duration|gpu__time_duration\.sum) +(\w)\w* +([\d.]+)\s*$", text)
    total = sum(_NANOSECONDS[unit] * float(time) for unit, time in times)
    return "ncu text", len(re.findall(r", Context \d+, Stream \d+", text)), total


def count_thread_trace(path: Path) -> Count:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return "thread trace", *(sum(int(row[title]) for row in rows) for title in ("Hitcount", "Stall"))


def counted(folders: list[Path]) -> Iterator[tuple[Path, Count]]:
    """Yields what to open, for each different file that has launches."""
    seen = set()
    for path in sorted(path for folder in folders for path in folder.rglob("*") if path.is_file()):
        count, opened = None, path
        if re.fullmatch(r"pmc_perf\.csv|.*(counter_collection|kernel_trace)\.csv", path.name):
            count = count_table(path)
        elif path.suffix in (".sqlite", ".db"):
            count = count_database(path)
        elif path.name.endswith(".json.gz"):
            count = count_json(path)
        elif path.suffix in (".txt", ".log"):
            count = count_text(path)
        elif path.name.startswith("stats_ui_output_"):
            opened = path.with_name(path.stem.removeprefix("stats_"))
            count = count_thread_trace(path) if any(opened.glob("se*_wv*.json")) else None
        if count and count[1] and (digest := hashlib.sha256(path.read_bytes()).digest()) not in seen:
            seen.add(digest)
            yield opened, count


def read_totals(bench: Bench, path: Path, kind: str) -> tuple[int, float]:
    location = Location(str(path))
    if kind == "thread trace":
        totals = open_trace(bench, location).timeline.totals
        return int(totals.hits.sum()), int(totals.stall.sum())
    if kind == "torch trace":
        gpu = study_trace(open_trace(bench, location).timeline).gpu
        return sum(kernel.count for kernel in gpu.kernels), gpu.total
    report = reports.load_report(bench, location)
    checks = (
        check for group in reports.longest_first(report) for check in reports.analyze(group.typical).checks
    )
    if failed := [check for check in checks if check.status == "failed"]:
        raise KtuiError(f"The check {failed[0].analyzer} failed: {failed[0].reason}")
    return report.launch_count, sum(each.total_ns or each.duration_ns or 0 for each in report.launches)


def main() -> int:
    csv.field_size_limit(2**24)
    files, equal = Counter(), Counter()
    with Bench() as bench:
        for path, (kind, launches, total) in counted(list(map(Path, sys.argv[1:]))):
            files[kind] += 1
            try:
                found = read_totals(bench, path, kind)
            except KtuiError as error:
                print(f"  {path}: {error}")
                continue
            # ktui rounds to nanoseconds the times that are written with a fraction.
            slack = launches / 2 if kind in ("torch trace", "ncu text") or total % 1 else 0
            if found[0] == launches and abs(found[1] - total) <= slack:
                equal[kind] += 1
            else:
                print(f"  {path}: ktui has {found}, and the count {launches, total}")
    for kind, count in files.most_common():
        print(f"{kind}: {equal[kind]} of {count} equal")
    print(f"In all: {equal.total()} of {files.total()}")
    return 0 if equal == files and files.total() >= FILES_TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
