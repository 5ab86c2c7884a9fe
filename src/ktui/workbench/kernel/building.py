"""Runs a script on its host and collects its kernels."""

import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ktui.hosts.job import EventListener, Job, Runtime
from ktui.hosts.payload import pack
from ktui.model.errors import JobCrashedError
from ktui.model.kernel import Build
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.vendors import all_vendors
from ktui.workbench.bench import Bench
from ktui.workbench.files.kinds import probe
from ktui.workbench.kernel import placement
from ktui.workbench.kernel.build_events import BuildEvents
from ktui.workbench.kernel.guidance import refuse_other_kinds, refuse_other_languages
from ktui.workbench.kernel.planning import Plan, plan_run
from ktui.workbench.tools.devices import sampling
from ktui.worker.core.bootstrap import LOADER
from ktui.worker.tilelang.request import ExtensionSpec

_JOB = "ktui.worker.tilelang.job"
_PAYLOAD_FROM_FILE = "import os,sys;os.dup2(os.open(sys.argv.pop(),os.O_RDONLY),0)\n"


def build_script(
    bench: Bench,
    script: Script,
    *,
    run: bool = False,
    task: Task | None = None,
    on_update: Callable[[Build], None] | None = None,
    extensions: Sequence[ExtensionSpec] = (),
    on_event: EventListener | None = None,
    on_job: Callable[[Job], None] | None = None,
    **request_fields: Any,
) -> Build:
    """Compiles with launches stubbed or, with `run`, runs on a device or as a CPU preview.

    A failure of the script or of a kernel is part of the result. `on_update` sees the build as it grows.
    `on_event` and `on_job` are the line to the `extensions`. `request_fields` are those of `Request`:
    `passes`, `binaries` or `timing` may be switched off, and `environment` asks for a fresh process.
    """
    task = task or Task()
    refuse_other_languages(script.location.path)
    refuse_other_kinds(script.location, probe(bench, script.location, limit=0, task=task))
    task.report("Starting TileLang")
    plan = plan_run(bench, script, run, task, extensions=list(extensions), **request_fields)
    device = plan.placement.device if plan.request.mode == "device" else None
    while True:
        events = BuildEvents(script, plan)
        if plan.request.environment:
            names = ", ".join(plan.request.environment)
            events.note(
                f"A fresh process, which is slower, since TileLang must be imported after setting {names}."
            )
        try:
            with _logged(bench, plan, events), sampling(bench, plan.staged.host.name, device) as sensors:
                outcome = _run_job(plan, events, task, on_update, on_event, on_job)
            if readings := sensors.summary():
                events.note(f"During the run: {readings}.")
        except JobCrashedError as error:
            events.crashed(error)
            break
        if "environment" not in outcome:
            break
        plan = dataclasses.replace(plan, request=dataclasses.replace(plan.request, **outcome))
    build = events.finish()
    if any(kernel.timing and kernel.timing.contended for kernel in build.kernels):
        placement.forget(plan.staged.host)
    return build


@contextlib.contextmanager
def _logged(bench: Bench, plan: Plan, events: BuildEvents) -> Iterator[None]:
    """As the command that the run stands for."""
    argv, started, status = [plan.interpreter.path, plan.staged.path, *plan.request.args], time.monotonic(), 1
    bench.log.record(plan.staged.host.name, argv)
    try:
        yield
        status = int(events.build.failed)
    finally:
        bench.log.record(plan.staged.host.name, argv, status, time.monotonic() - started)


def _run_job(
    plan: Plan,
    events: BuildEvents,
    task: Task,
    on_update: Callable[[Build], None] | None,
    on_event: EventListener | None,
    on_job: Callable[[Job], None] | None,
) -> dict[str, Any]:
    fresh = plan.request.environment is not None
    runtime = Runtime(plan.runtime.python, env=plan.runtime.env) if fresh else plan.runtime
    job = plan.staged.host.start(
        f"{_JOB}:run_script", {"record": dataclasses.asdict(plan.request)}, runtime=runtime, task=task
    )
    if on_job:
        on_job(job)

    def take(event: str, fields: dict[str, Any]) -> None:
        if not events.handles(event):
            if on_event:
                on_event(event, fields)
        elif events.take(event, fields) and on_update:
            on_update(events.build)

    return dict(job.follow(task, take))


@dataclass(frozen=True)
class Command:
    host: str
    argv: tuple[str, ...]
    cwd: str | None
    env: Mapping[str, str]
    path: str
    """Of the script, on the host."""
    original: Callable[[str], str]
    """The user's path for one on the host."""


def standalone_command(
    bench: Bench, script: Script, task: Task | None = None, extensions: Sequence[ExtensionSpec] = ()
) -> Command:
    """Runs the script with its overrides in a new process, for a profiler or a sanitizer to wrap.

    It launches only what the script launches, with no limits and no timing. Valid while the link lasts.
    """
    task = task or Task()
    unlimited = dict.fromkeys(("time_limit", "launch_limit", "kernel_limit", "reference"))
    quiet = dict.fromkeys(("passes", "binaries", "timing"), False)
    plan = plan_run(
        bench,
        script,
        True,
        task,
        extensions=list(extensions),
        environment={},
        is_wrapped=True,
        **unlimited,
        **quiet,
    )
    host = plan.staged.host
    stem = f"{host.scratch(task)}/standalone-{os.urandom(4).hex()}"
    host.write(f"{stem}.json", json.dumps(dataclasses.asdict(plan.request)).encode(), None)
    host.write(f"{stem}.code", pack(tuple(vendor.onhost for vendor in all_vendors())), None)
    argv = (plan.interpreter.path, "-c", _PAYLOAD_FROM_FILE + LOADER, _JOB, f"{stem}.json", f"{stem}.code")
    return Command(
        host.name, argv, plan.staged.cwd, plan.placement.env, plan.staged.path, plan.staged.original
    )
