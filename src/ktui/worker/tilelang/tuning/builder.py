"""A sweep's compiler: a stubbed run of the script that forks one child for each config."""

import hashlib
import json
import os
import select
import shutil
import tempfile
import time
from dataclasses import dataclass
from typing import IO, Any, NoReturn

from tilelang import tvm

from ktui.worker.core.context import JobContext
from ktui.worker.core.processes import describe_exit, kill_tree
from ktui.worker.run.patching import wrap
from ktui.worker.tilelang.extension import Extension
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.replaying import taking_outputs
from ktui.worker.tilelang.run import ScriptRun, plain
from ktui.worker.tilelang.tuning.print_log import prints
from ktui.worker.tilelang.tuning.shapes import is_eager, size_arguments

Record = dict[str, Any]

_SPARE_CORES = 1
_MOST_CHILDREN = 32
_BYTES_PER_CHILD = 2**30


def ask(context: JobContext, question: str, **fields: Any) -> Any:
    context.emit("sweep", question=question, **fields)
    return context.receive()


def configured(run: ScriptRun, kernel: CapturedKernel, config: Record) -> CapturedKernel:
    """Values that JSON cannot hold, such as enums, are found again among the script's own."""
    known = [kernel.recipe.arguments, *kernel.recipe.configs] if kernel.recipe else []
    changes = {}
    for name, value in config.items():
        own = (
            values[name]
            for values in known
            if name in values and json.dumps(plain(values[name])) == json.dumps(value)
        )
        changes[name] = next(own, tuple(value) if isinstance(value, list) else value)
    return run.variant(kernel, changes) if changes else kernel


def fingerprint(kernel: CapturedKernel) -> str:
    return hashlib.sha256(kernel.func.script().encode()).hexdigest()


def _generated(kernel: CapturedKernel) -> str:
    """A digest of what the device's compiler is given, or of the IR if the kernel does not get that far."""
    text = kernel.source or kernel.func.script()
    return hashlib.sha256(
        json.dumps([text, plain(kernel.pass_configs), kernel.compile_flags]).encode()
    ).hexdigest()


class _ChildContext(JobContext):
    """Only the parent may write to the link, so a child reports through a file."""

    def __init__(self, report: IO[str]) -> None:
        self._report = report
        self._commands: list[Record] = []

    def note(self, **fields: Any) -> None:
        print(json.dumps(fields), file=self._report, flush=True)

    def emit(self, event: str, /, **fields: Any) -> None:
        if event == "command":
            self._commands.append(fields)
            self.note(commands=self._commands)


@dataclass(frozen=True)
class _Child:
    number: int
    pid: int
    report: IO[str]
    deadline: float


class Builder(Extension):
    def __init__(self, run: ScriptRun, folder: str, jobs: int | None, seconds: float) -> None:
        super().__init__(run)
        self._folder = tempfile.mkdtemp(prefix="sweep-", dir=folder)
        self._jobs = jobs or _default_jobs()
        self._seconds = seconds
        self._children: dict[int, _Child] = {}
        """By a descriptor that closes when the child ends."""

    def finished(self) -> None:
        context = self.run.context
        kernel = self.run.kernels[ask(context, "kernel")]
        if not (kernel.binary or kernel.error):
            # Names the compiler, and leaves it the precompiled headers that the configs will share.
            self.run.build(kernel)
        compiler = kernel.binary["compiler"] if kernel.binary else ""
        sizes = size_arguments(self.run, kernel)
        mode = ask(context, "mode", size_arguments=sizes, eager=is_eager(kernel), compiler=compiler)
        while True:
            while len(self._children) < self._jobs and (
                order := ask(context, "next", idle=not self._children)
            ):
                self._start(kernel, order, mode)
            if not self._children:
                break
            self._collect()
        shutil.rmtree(self._folder)

    def _start(self, kernel: CapturedKernel, order: Record, mode: str) -> None:
        alive, holder = os.pipe()
        report = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed when the child is collected)
        pid = os.fork()
        if pid == 0:
            self._work(kernel, order, mode, report)
        os.close(holder)
        self._children[alive] = _Child(order["number"], pid, report, time.monotonic() + self._seconds)

    def _collect(self) -> None:
        wait = min(child.deadline for child in self._children.values()) - time.monotonic()
        ended = select.select(list(self._children), [], [], max(0.0, wait))[0]
        for alive, child in list(self._children.items()):
            late = alive not in ended and child.deadline <= time.monotonic()
            if late:
                kill_tree(child.pid)
            elif alive not in ended:
                continue
            status = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
            os.close(alive)
            del self._children[alive]
            with child.report as report:
                report.seek(0)
                record = {
                    key: value
                    for line in report
                    if line.endswith("\n")
                    for key, value in json.loads(line).items()
                }
            for command in record.pop("commands", ()):
                self.run.context.emit("command", **command)
            if late:
                record["timeout"] = True
            elif status:
                record["error"] = {"message": f"The compiler {describe_exit(status)}."}
            ask(self.run.context, "built", number=child.number, **record)

    def _work(self, kernel: CapturedKernel, order: Record, mode: str, report: IO[str]) -> NoReturn:
        context = self.run.context = _ChildContext(report)
        try:
            # Timing needs a prompt CPU more than compiling does.
            os.nice(5)
            _watch_tile_lowering(context)
            self._build(configured(self.run, kernel, order["config"]), mode, order["stored"], context)
        except BaseException as error:
            context.note(error=self.run.script.describe(error))
        finally:
            os._exit(0)

    def _build(self, variant: CapturedKernel, mode: str, stored: str, context: _ChildContext) -> None:
        """`stored` is the `generated` digest of a trial that the store has for this config, if it has one."""
        run, kernel = self.run, taking_outputs(variant)
        context.note(tiles=variant.tiles, fingerprint=fingerprint(variant))
        if stored or mode != "measured":
            run.lower(kernel)
            context.note(usage=kernel.usage)
            if _generated(kernel) == stored:
                context.note(reused=True)
                return
        if mode == "measured":
            kernel.execution_backend = "tvm_ffi"
            if (built := run.build_for_device(kernel)) is not None:
                library = os.path.join(self._folder, f"{os.getpid()}-{time.time_ns()}.so")
                built.adapter.get_exportable_executable().export_library(library)
                context.note(library=library)
        else:
            if not kernel.error:
                run.build(kernel)
            if mode == "cpu-preview":
                # Into TileLang's cache, where the runner finds it.
                run.make_runnable(kernel)
        counts = {name: (kernel.binary or {}).get(name) for name in ("registers", "spill_bytes")}
        context.note(usage=kernel.usage, counts=counts, prints=prints(kernel), error=kernel.error)
        context.note(fits=kernel.fits, generated=_generated(kernel))


def _watch_tile_lowering(context: _ChildContext) -> None:
    """The IR at that point shows the stages of each buffer. Printing it after every pass would be slow."""
    seen: list[bool] = []

    def run_pass(original: Any, transform: Any, module: Any) -> Any:
        if not seen and transform.info.name.endswith("LowerTileOp"):
            seen.append(True)
            context.note(staged_ir=module.script())
        return original(transform, module)

    wrap(tvm.transform.Pass, "__call__", run_pass)


def _default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _BYTES_PER_CHILD
    return max(1, min(max(cores - _SPARE_CORES, min(cores, 2)), memory, _MOST_CHILDREN))
