"""Chooses what goes into a `.ktui` file."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import TYPE_CHECKING, TypeAlias

from ktui import __version__
from ktui.model.errors import CancelledError, KtuiError
from ktui.model.kernel import Build
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.model.share import Part, Share
from ktui.model.task import Task
from ktui.model.tuning import Sweep
from ktui.workbench.bench import Bench
from ktui.workbench.files.kinds import kind_of, probe
from ktui.workbench.share import parts

if TYPE_CHECKING:
    from ktui.workbench.timeline.opening import OpenTrace

Item: TypeAlias = "Build | Sweep | OpenTrace | Location"


def gather(bench: Bench, items: Sequence[Item], task: Task | None = None, *, lenient: bool = False) -> Share:
    """Runs no script. With `lenient`, an item that cannot be read is left out, with the reason."""
    task = task or Task()
    found: list[Part] = []
    left_out = []
    for position, item in enumerate(items):
        task.report("Gathering", position / len(items))
        try:
            found.append(_pack(bench, item, task))
        except KtuiError as error:
            if isinstance(error, CancelledError) or not lenient:
                raise
            left_out.append(error.cause)
    versions = {"ktui": __version__, "platform": f"{platform.system()} {platform.machine()}"}
    for build in (item for item in items if isinstance(item, Build)):
        versions |= {**build.versions, **({"device": build.device} if build.device else {})}
    saved_at = datetime.now(timezone.utc).isoformat(timespec="seconds")
    return Share(tuple(found), versions, saved_at, tuple(left_out))


def gather_paths(bench: Bench, named: Sequence[Script], *, run: bool, task: Task | None = None) -> Share:
    """One that is a script is compiled, or run, and brings its stored sweeps. Any other is only its file."""
    distinct = {(one.location, one.entry): one for one in named}.values()
    kinds = [kind_of(probe(bench, one.location, task=task)) for one in distinct]
    items: list[Item] = []
    for one, kind in zip(distinct, kinds, strict=True):
        items += _study(bench, one, run, task) if kind == "script" else [one.location]
    return gather(bench, items, task)


def stored_sweeps(bench: Bench, build: Build) -> list[Sweep]:
    """Those of this very source. None if the script cannot be reached, as that of a saved build cannot."""
    from ktui.workbench.tuning.history import latest_sweep

    try:
        found = [latest_sweep(bench, build, kernel) for kernel in build.kernels]
    except KtuiError:
        return []
    return list({sweep.study.key: sweep for sweep in found if sweep}.values())


def with_results(build: Build, run: Build | None) -> Build:
    """A compile has the passes and the binaries, and a run of the same kernels has the checks and times."""

    def identity(one: Build) -> object:
        return one.sources, [(kernel.name, kernel.target, kernel.arguments) for kernel in one.kernels]

    if run is None or build.stage == "ran" or run.stage != "ran" or identity(run) != identity(build):
        return build
    kernels = tuple(
        replace(ran, passes=built.passes, binary=built.binary, resources=built.resources, source=built.source)
        for built, ran in zip(build.kernels, run.kernels, strict=True)
    )
    return replace(run, kernels=kernels)


def _study(bench: Bench, script: Script, run: bool, task: Task | None) -> list[Item]:
    from ktui.workbench.correctness.runs import run_script
    from ktui.workbench.kernel.building import build_script

    build = run_script(bench, script, task) if run else build_script(bench, script, task=task)
    return [build, *stored_sweeps(bench, build)]


def _pack(bench: Bench, item: Item, task: Task) -> Part:
    if isinstance(item, Build):
        return parts.build_part(item)
    if isinstance(item, Sweep):
        return parts.sweep_part(item)
    if isinstance(item, Location):
        return parts.file_part(bench, kind_of(probe(bench, item, task=task)), item, task)
    return parts.trace_part(bench, item, task)
