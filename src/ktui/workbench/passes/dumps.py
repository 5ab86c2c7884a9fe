"""Reads the folders that TileLang's `TL_LOWER_TRACE` and `tl.dump_ir_path` leave. TileLang is not needed."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ktui.analysis.passes.diff import count_changes
from ktui.model.errors import InputError
from ktui.model.kernel import Failure, Kernel
from ktui.model.location import Location
from ktui.model.passes import DumpRun, Pass, Snapshot, Step
from ktui.model.task import Task
from ktui.model.text import format_bytes
from ktui.storage.files import read_text
from ktui.workbench.bench import Bench
from ktui.workbench.files.kinds import probe
from ktui.workbench.files.kinds.passes import DUMP_FILE, TRACE_FILE

FILE_LIMIT = 16 * 2**20
RUN_LIMIT = 256 * 2**20
LISTED_FILES = 200_000
DEPTH_LIMIT = 6

# Runs on the whole module at the end of that pass, so it would be credited with that pass's work.
_RUN_BY = {"ConvertSSA": "SplitHostDevice"}
_RUN_NAME = re.compile(r"run_(\d{4})(\d\d)(\d\d)_(\d\d)(\d\d)(\d\d)_(\d*)")
_FUNCTION = re.compile(r"^ *def (\w+)\(", re.MULTILINE)
_TARGET = re.compile(r'"(?:arch|mcpu)": "([\w-]+)"')


@dataclass
class _Record:
    name: str
    before: str
    after: str | None
    nested: bool = False
    phase: str = ""


def list_runs(bench: Bench, location: Location) -> list[DumpRun]:
    """The compilations in a dump folder, the newest first. A file stands for the one that holds it."""
    found = probe(bench, location, LISTED_FILES, DEPTH_LIMIT)
    if not found.is_folder:
        folder = posixpath.dirname(found.path)
        is_in_phase = TRACE_FILE.fullmatch(found.name) and _RUN_NAME.search(posixpath.dirname(folder))
        return list_runs(bench, Location(posixpath.dirname(folder) if is_in_phase else folder, location.host))
    files: dict[str, list[str]] = defaultdict(list)
    for entry in found.entries:
        folder, name = posixpath.split(entry)
        if TRACE_FILE.fullmatch(name):
            run, phase = posixpath.split(folder)
            files[run].append(posixpath.join(phase, name))
        elif DUMP_FILE.fullmatch(name):
            files[folder].append(name)
    if not files:
        raise InputError(
            f"{location} holds no IR dump.",
            "Run the script with TL_LOWER_TRACE=1, or with the pass config tl.enable_dump_ir.",
            ("NN_Pass_before.tir and NN_Pass_after.tir below it", "NNN_pass.py"),
        )
    paths = {posixpath.normpath(posixpath.join(found.path, run)): names for run, names in files.items()}
    newest_first = sorted(paths, key=lambda path: (_RUN_NAME.findall(path)[-1:], path), reverse=True)
    return [DumpRun(Location(path, location.host), _title(path), tuple(paths[path])) for path in newest_first]


def read_run(bench: Bench, run: DumpRun, task: Task | None = None) -> Kernel:
    task = task or Task()
    folder = bench.fetch_files(run.folder, run.files, task)
    traced = [name for name in run.files if TRACE_FILE.fullmatch(posixpath.basename(name))]
    texts = _read_all(folder, traced or _latest_dump(folder, run.files), task)
    records = _trace_records(texts) if traced else _dump_records(texts)
    generated = [record for record in records if record.name.startswith("codegen") and record.after]
    source = next((record.after for record in generated if record.name != "codegen_host"), None)
    passes = _passes([record for record in records if record not in generated], task)
    failed = next((one for one in passes if one.after is None), None)
    ir = [record.before for record in records]
    return Kernel(
        index=0,
        name=_first_match(_FUNCTION, ir) or run.title,
        target=_first_match(_TARGET, ir) or "unknown",
        passes=passes,
        source=Snapshot(source) if source else None,
        error=Failure("The dump does not record why.", pass_name=failed.name) if failed else None,
        evidence="imported",
    )


def is_record_of(location: Location, step: Step) -> bool:
    """Whether this is one of the files that a pass left."""
    match = TRACE_FILE.fullmatch(location.name) or DUMP_FILE.fullmatch(location.name)
    return match is not None and int(match[1]) == step.number


def _title(path: str) -> str:
    parts = path.split("/")
    if not (stamp := _RUN_NAME.match(parts[-1])):
        return parts[-1]
    script = parts[-3] if parts[-2] == ".run_records" else "run"
    return "{} {}-{}-{} {}:{}:{}".format(script, *stamp.groups()[:6])


def _first_match(pattern: re.Pattern[str], texts: Iterable[str]) -> str | None:
    return next((match[1] for text in texts if (match := pattern.search(text))), None)


def _read_all(folder: Path, names: Sequence[str], task: Task) -> dict[str, str]:
    unique: dict[str, str] = {}
    texts: dict[str, str] = {}
    size = 0
    for done, name in enumerate(names):
        task.check()
        task.report("Reading", done / len(names))
        text = read_text(folder / name, FILE_LIMIT).rstrip()
        size += 0 if text in unique else len(text)
        if size > RUN_LIMIT:
            raise InputError(f"{folder} holds more than the limit of {format_bytes(RUN_LIMIT)} of IR.")
        texts[name] = unique.setdefault(text, text)
    return texts


def _trace_records(texts: dict[str, str]) -> list[_Record]:
    """Numbers run across the phase folders, in the order that the passes started."""
    sides: dict[tuple[int, str, str], dict[str, str]] = defaultdict(dict)
    for path, text in texts.items():
        phase, name = posixpath.split(path)
        if match := TRACE_FILE.fullmatch(name):
            sides[int(match[1]), match[2], phase][match[3].lower()] = text
    records: list[_Record] = []
    for (_, name, phase), side in sorted(sides.items()):
        before = side.get("before") or (records[-1].after if records else None) or ""
        records.append(_Record(name, before, side.get("after") or None, phase=phase))
    # Within a pipeline each pass takes the last one's output. One that does not ran inside it.
    outer: _Record | None = None
    for record in records:
        if outer and outer.phase == record.phase and "pipeline" in record.phase:
            record.nested = record.before != outer.after and _resumes(records, outer)
        if not record.nested:
            outer = record
    return records


def _resumes(records: Sequence[_Record], outer: _Record) -> bool:
    """False where files are missing, which also breaks the chain."""
    rest = [record for record in records if record.phase == outer.phase and record is not outer]
    return outer.after is None or any(record.before == outer.after for record in rest)


def _latest_dump(folder: Path, names: Sequence[str]) -> list[str]:
    """TileLang writes over the folder without clearing it, so an earlier, different pipeline can linger."""
    numbered = sorted((int(name.partition("_")[0]), name) for name in names)
    if len(dict(numbered)) == len(numbered):
        return [name for _, name in numbered]
    written = {name: (folder / name).stat().st_mtime_ns for name in names if (folder / name).exists()}
    newest = dict(sorted(numbered, key=lambda entry: (entry[0], written.get(entry[1], 0))))
    began = written.get(newest[numbered[0][0]], 0)
    return [name for name in newest.values() if written.get(name, 0) >= began]


def _dump_records(texts: dict[str, str]) -> list[_Record]:
    """Only outputs are dumped, as passes end. A pass's input is the latest module with a function of its."""
    records: list[_Record] = []
    modules: list[tuple[set[str], str]] = []
    names = [path[:-3].partition("_")[2].rpartition(".")[2] for path in texts]
    for position, text in enumerate(texts.values()):
        name, following = names[position], names[position + 1 : position + 2]
        functions = set(_FUNCTION.findall(text))
        inputs = (earlier for defined, earlier in reversed(modules) if defined & functions or not functions)
        before = next(inputs, None)
        if modules and (before is None or following == [_RUN_BY.get(name)]):
            records.append(_Record(name, records[-1].after or "" if records[-1].nested else text, text, True))
        else:
            records.append(_Record(name, before or text, text or None))
            modules += [(functions, text)] if functions else []
    return records


def _passes(records: Sequence[_Record], task: Task) -> tuple[Pass, ...]:
    seen: Counter[str] = Counter()
    passes = []
    for record in records:
        task.check()
        after = Snapshot(record.after) if record.after else None
        counts = count_changes(record.before, after.text) if after else (0, 0)
        before = Snapshot(record.before)
        passes.append(Pass(record.name, seen[record.name], before, after, *counts, nested=record.nested))
        seen[record.name] += 1
    return tuple(passes)
