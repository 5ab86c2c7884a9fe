"""Opens the folders of IR that compilers leave. The compiler itself is not needed."""

import posixpath

from ktui.languages.features.dumps import Dumps
from ktui.languages.registry import language_feature, language_features
from ktui.model.errors import InputError
from ktui.model.kernel import Kernel
from ktui.model.location import Location
from ktui.model.passes import DumpRun, Step
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.files.kinds import probe

LISTED_FILES = 200_000
DEPTH_LIMIT = 6


def list_runs(bench: Bench, location: Location) -> list[DumpRun]:
    """Returns the compilations in a dump folder, the newest first where their names tell.

    A log is a dump by itself, and any other file stands for its folder.
    """
    found, readers = probe(bench, location, LISTED_FILES, DEPTH_LIMIT), language_features(Dumps)
    if not found.is_folder:
        for reader in readers:
            if runs := reader.runs_in(found, location.host, lambda: bench.fetch(location)):
                return runs
        folder = next(
            filter(None, (reader.folder_of(found) for reader in readers)), posixpath.dirname(found.path)
        )
        runs = list_runs(bench, Location(folder, location.host))
        return sorted(runs, key=lambda run: location.name not in run.files)
    if runs := [run for reader in readers for run in reader.runs(found, location.host)]:
        return runs
    looked_for = tuple(name for reader in readers for name in reader.file_names)
    raise InputError(f"{location} holds no IR dump.", how_to_dump(), looked_for)


def how_to_dump() -> str:
    return " ".join(reader.how_to_dump for reader in language_features(Dumps) if reader.how_to_dump)


def read_run(bench: Bench, run: DumpRun, task: Task | None = None) -> Kernel:
    task = task or Task()
    folder = bench.fetch_files(run.folder, run.files, task)
    return language_feature(run.language, Dumps).read(run, folder, task)


def is_record_of(location: Location, step: Step) -> bool:
    return any(reader.is_record_of(location, step) for reader in language_features(Dumps))
