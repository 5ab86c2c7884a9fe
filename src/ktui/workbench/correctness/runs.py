"""Running a script for a verdict, with an explanation of any mismatch."""

from collections.abc import Callable, Sequence
from typing import Any

from ktui.model.kernel import Build
from ktui.model.request import ExtensionSpec
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.correctness import diagnosis
from ktui.workbench.kernel.building import build_script
from ktui.workbench.kernel.records import build_record
from ktui.workbench.kernel.small_shape import at_small_shape


def run_script(
    bench: Bench,
    script: Script,
    task: Task | None = None,
    on_update: Callable[[Build], None] | None = None,
    extensions: Sequence[ExtensionSpec] = (),
    **request_fields: Any,
) -> Build:
    extensions = [diagnosis.EXTENSION, *extensions]
    return build_script(
        bench, script, run=True, task=task, on_update=on_update, extensions=extensions, **request_fields
    )


def with_small_sizes(bench: Bench, script: Script, task: Task | None = None) -> Script:
    """A script that fails before it has a kernel is left as it is, for its run to report."""
    build = build_script(bench, script, task=task, passes=False, binaries=False)
    return at_small_shape(build) if build.kernels else script


def run_record(build: Build) -> dict[str, Any]:
    record = build_record(build, ran=True)
    for entry, kernel in zip(record["kernels"], build.kernels, strict=True):
        entry["diagnosis"] = diagnosis.diagnosis_record(kernel)
    return record
