"""A sweep's compiler: a stubbed run of the script that forks one child for each config."""

import os
import select
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, NoReturn

from ktui.model.kernel import Failure
from ktui.model.sweep_events import (
    BuilderSpec,
    BuildOrder,
    ConfigBuilt,
    KernelDescribed,
    NextBuild,
    WhichKernel,
)
from ktui.model.tuning import Mode
from ktui.model.wire import CommandEnded, CommandStarted, Event
from ktui.worker.core import wire
from ktui.worker.core.context import JobContext
from ktui.worker.core.processes import default_jobs, describe_exit, kill_tree
from ktui.worker.core.records import restore
from ktui.worker.run.adapter.kernel import HostKernel
from ktui.worker.run.correctness.shapes import size_arguments
from ktui.worker.run.extension import Extension
from ktui.worker.run.script_run import ScriptRun
from ktui.worker.run.tuning.configs import configured, generated_digest, program_digest


@dataclass(frozen=True)
class _Child:
    number: int
    pid: int
    events: IO[bytes]
    """Only the parent may write to the link, so a child sends its events to this file."""
    deadline: float


class Builder(Extension[BuilderSpec]):
    def __init__(self, run: ScriptRun, spec: BuilderSpec) -> None:
        super().__init__(run, spec)
        self._folder = tempfile.mkdtemp(prefix="sweep-", dir=run.request.scratch)
        self._jobs = spec.jobs or default_jobs()
        self._children: dict[int, _Child] = {}
        """Each is keyed by a descriptor that closes when it ends."""

    def finished(self) -> None:
        context = self.run.context
        kernel = self.run.kernels[context.ask(WhichKernel())]
        if not (kernel.built or kernel.error):
            # This names the compiler, and leaves it the precompiled headers that the configs will share.
            self.run.builds.build(kernel)
        compiler = kernel.built.binary.compiler if kernel.built else ""
        mode = context.ask(KernelDescribed(size_arguments(kernel), kernel.is_eager, compiler))
        while True:
            while len(self._children) < self._jobs and (order := context.ask(NextBuild(not self._children))):
                self._start(kernel, order, mode)
            if not self._children:
                break
            self._collect()
        shutil.rmtree(self._folder)

    def _start(self, kernel: HostKernel, order: BuildOrder, mode: Mode) -> None:
        alive, holder = os.pipe()
        events = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed when the child is collected)
        pid = os.fork()
        if pid == 0:
            self.run.context = JobContext(events)
            self._work(kernel, order, mode)
        os.close(holder)
        self._children[alive] = _Child(order.number, pid, events, time.monotonic() + self.spec.seconds)

    def _collect(self) -> None:
        wait = min(child.deadline for child in self._children.values()) - time.monotonic()
        ended = select.select(list(self._children), [], [], max(0.0, wait))[0]
        for alive, child in list(self._children.items()):
            is_late = alive not in ended and child.deadline <= time.monotonic()
            if is_late:
                kill_tree(child.pid)
            elif alive not in ended:
                continue
            status = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
            os.close(alive)
            del self._children[alive]
            report = self._last_report(child)
            if is_late:
                report = replace(report, timed_out=True)
            elif status:
                report = replace(report, error=Failure(f"The compiler {describe_exit(status)}."))
            self.run.context.emit(report)

    def _last_report(self, child: _Child) -> ConfigBuilt:
        """Also passes on the commands that the child ran."""
        report = ConfigBuilt(child.number)
        with child.events as events:
            events.seek(0)
            while frame := wire.read(events):
                event = restore(frame["event"], Event)
                if isinstance(event, ConfigBuilt):
                    report = event
                elif isinstance(event, CommandStarted | CommandEnded):
                    self.run.context.emit(event)
        return report

    def _work(self, kernel: HostKernel, order: BuildOrder, mode: Mode) -> NoReturn:
        report = ConfigBuilt(order.number)
        try:
            # Timing needs a prompt CPU more than compiling does.
            os.nice(5)
            for report in self._build(configured(kernel, order.config), order, mode):
                self.run.context.emit(report)
        except BaseException as error:
            self.run.context.emit(replace(report, error=self.run.script.describe(error)))
        finally:
            os._exit(0)

    def _build(self, variant: HostKernel, order: BuildOrder, mode: Mode) -> Iterator[ConfigBuilt]:
        """Yields a fuller report after each step, since the next one may be killed."""
        builds, kernel = self.run.builds, variant.taking_outputs()
        exportable = kernel.exportable() if mode == "measured" else None
        kernel = exportable or kernel
        report = ConfigBuilt(order.number, program_digest(variant))
        if order.stored or not exportable:
            builds.lower(kernel)
            if generated_digest(kernel) == order.stored:
                yield replace(report, is_reused=True)
                return
            yield _with_resources(report, kernel)
        if exportable:
            builds.build_for_device(kernel)
        elif not kernel.error:
            builds.build(kernel)
        if exportable and kernel.launcher:
            library = os.path.join(self._folder, f"{os.getpid()}-{time.time_ns()}.so")
            kernel.export(library)
            report = replace(report, library=library)
        if mode == "cpu-preview":
            # A language that caches its previews leaves this one for the runner.
            builds.make_runnable(kernel)
        report = replace(_with_resources(report, kernel), generated=generated_digest(kernel))
        yield replace(report, prints=kernel.may_print, error=kernel.error, fits=kernel.fits)


def _with_resources(report: ConfigBuilt, kernel: HostKernel) -> ConfigBuilt:
    if kernel.lowered is None:
        return report
    resources, stages = kernel.lowered.resources, kernel.lowered.stages
    if kernel.built:
        resources = replace(resources, registers=kernel.built.registers, spill_bytes=kernel.built.spill_bytes)
    on_chip = (buffer for buffer in kernel.outline.buffers if buffer.space != "global")
    buffers = tuple(replace(buffer, stages=stages.get(buffer.name, 1)) for buffer in on_chip)
    return replace(report, resources=resources, buffers=buffers)
