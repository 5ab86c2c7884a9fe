"""A script's stored sweeps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ktui.model.errors import InputError
from ktui.model.kernel import Build, Kernel
from ktui.model.location import Location
from ktui.model.tuning import Study, Sweep, Trial, canonical, digest
from ktui.workbench.bench import Bench
from ktui.workbench.files.documents import read_document
from ktui.workbench.files.kinds import probe
from ktui.workbench.kernel.summary import memory_limits
from ktui.workbench.tuning.store import TuningStore, source_digests


@dataclass(frozen=True)
class StoredStudy:
    study: Study
    trials: tuple[Trial, ...]
    """Each `config` holds every argument that any of the script's sweeps of this kernel varied."""
    current: bool
    """Its sources are as they are now."""


def script_name(bench: Bench, location: Location) -> str:
    """The name that the store knows a script by."""
    return str(Location(probe(bench, location).path, location.host))


def stored_studies(bench: Bench, location: Location, kernel: str | None = None) -> list[StoredStudy]:
    """The most recently used first."""
    store = TuningStore()
    studies = [s for s in store.studies(script_name(bench, location)) if kernel in (None, s.kernel)]
    if not studies:
        subject = f"{kernel} in {location}" if kernel else location
        raise InputError(f"No sweep of {subject} is stored.", "Run `ktui tune` on it first.")
    paths = {path for study in studies for path in study.sources}
    now = {path: _digest_now(bench, Location(path, location.host)) for path in paths}
    trials = [store.trials(study) for study in studies]
    swept: dict[str, dict[str, None]] = {}
    for study, found in zip(studies, trials, strict=True):
        swept.setdefault(study.kernel, {}).update((name, None) for trial in found for name in trial.config)
    return [
        StoredStudy(
            study,
            tuple(_widened(trial, swept[study.kernel]) for trial in found),
            all(now[path] == stored for path, stored in study.sources.items()),
        )
        for study, found in zip(studies, trials, strict=True)
    ]


def latest_sweep(bench: Bench, build: Build, kernel: Kernel) -> Sweep | None:
    """What the store has for this very source and shape."""
    script, sources = script_name(bench, build.script.location), source_digests(build.sources)
    store = TuningStore()
    for study in store.studies(script):
        sizes = {parameter.name: list(parameter.shape or ()) for parameter in kernel.parameters}
        same_shape = all(
            {**sizes, **kernel.arguments}.get(name) == size for name, size in study.shape.items()
        )
        if (study.kernel, study.sources, study.target) == (
            kernel.name,
            sources,
            kernel.target,
        ) and same_shape:
            found = store.trials(study)
            names = dict.fromkeys(name for trial in found for name in trial.config)
            trials = tuple(replace(_widened(trial, names), resumed=True) for trial in found)
            own = next((trial for trial in trials if trial.key == canonical(kernel.arguments)), None)
            if own:
                return Sweep(study, own, trials, memory_limits(kernel))
    return None


def _widened(trial: Trial, names: Mapping[str, None]) -> Trial:
    return replace(trial, config={name: trial.arguments[name] for name in names if name in trial.arguments})


def _digest_now(bench: Bench, location: Location) -> str | None:
    try:
        return digest(read_document(bench, location).text)
    except InputError:
        return None
