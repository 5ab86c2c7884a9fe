"""One run of a script: each kernel is reported as it is captured, lowered, built, checked and timed."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import tilelang
import torch
from tilelang import tvm
from tilelang.cache.kernel_cache import KernelCache

from ktui.worker.core.context import JobContext, resolve
from ktui.worker.run.checks.judge import Judge
from ktui.worker.run.comparing import Comparison
from ktui.worker.run.fit import bytes_by_memory
from ktui.worker.run.limits import Clock, ScriptStopped
from ktui.worker.run.protection.guard import Guard
from ktui.worker.run.provenance.observer import Observer, unobserved
from ktui.worker.run.provenance.operations import Follower
from ktui.worker.run.script import UserScript
from ktui.worker.run.stand_in import PREVIEW_ELEMENTS, STUB_ELEMENTS, StandIn
from ktui.worker.tilelang import compiler_warnings, lowering, preview, tiles
from ktui.worker.tilelang.backend import Backend, CompilerMissingError
from ktui.worker.tilelang.extension import Extension
from ktui.worker.tilelang.host_stub import share_stub
from ktui.worker.tilelang.kernel import CapturedKernel, Recipe
from ktui.worker.tilelang.launching import Launches
from ktui.worker.tilelang.request import Request
from ktui.worker.tilelang.stub import StubKernel
from ktui.worker.tilelang.targets import choose_target, same_device
from ktui.worker.tilelang.tracing import PassTracer
from ktui.worker.tilelang.tuning.print_log import log_folder

_NO_LANDLOCK = (
    "before it read a stubbed value, since this host has no Landlock to keep that out of your files"
)
_GAVE_UP_INPUTS = "The script needed the memory that held a copy of its arguments."


class _DoesNotFitError(Exception):
    pass


class ScriptRun:
    def __init__(self, context: JobContext, request: Request) -> None:
        self.context = context
        self.request = request
        self.kernels: list[CapturedKernel] = []
        self.judge = Judge(self)
        self.script = UserScript(
            request.path, lambda path, data: context.emit("source", path=path, data=data), self.judge.rewrite
        )
        self.clock = Clock(request.time_limit, self.stop)
        self.guard = Guard(context, request.scratch, _cache_folders, lambda: not self.paused)
        self.launches = Launches(self)
        self.follower = Follower(self.judge, can_measure=lambda: not (self.paused or self.is_capturing()))
        real_elements = {"compile": STUB_ELEMENTS, "preview": PREVIEW_ELEMENTS}.get(request.mode)
        self.observer = (
            StandIn(self.follower, real_elements)
            if real_elements
            else Observer(self.follower, self.make_room)
        )
        self.logged_warnings = compiler_warnings.LoggedWarnings()
        self.failed_in: dict[BaseException, Recipe | CapturedKernel] = {}
        """What an exception came out of: a jit function, or a launch."""
        self._handles: list[Any] = []
        self._depth = 0
        self._lock = threading.RLock()
        self._torch_device = request.target(request.default_target).backend_options.get(
            "torch_device", "cuda"
        )
        self.extensions: list[Extension] = []
        self.extensions += [resolve(spec.factory)(self, **spec.params) for spec in request.extensions]

    @property
    def paused(self) -> bool:
        return self._depth > 0

    @contextlib.contextmanager
    def own_time(self) -> Iterator[None]:
        """For ktui's work inside the script: torch and files are real, and the clock stands still."""
        with self._lock, self.clock.stopped(), unobserved():
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    def current_line(self) -> int | None:
        return self.script.current_line(sys._getframe())

    def kernel_name(self, index: int) -> str:
        return self.kernels[index].name

    def kernel_of(self, handle: Any) -> CapturedKernel:
        """For the object that the script was given."""
        return next(
            kernel for kernel, known in zip(self.kernels, self._handles, strict=True) if known is handle
        )

    def checked(self, kernel: int, comparison: Comparison) -> None:
        for extension in self.extensions:
            extension.checked(self.kernels[kernel], comparison)

    def is_capturing(self) -> bool:
        """Whether the current stream is being recorded into a graph."""
        if self.request.mode != "device":
            return False
        device = getattr(torch, self._torch_device)
        return bool(device.is_initialized() and device.is_current_stream_capturing())

    def make_room(self) -> bool:
        """Lets go of every tensor that ktui keeps, and says whether there was any."""
        held = [kernel for kernel in self.kernels if kernel.inputs is not None]
        for kernel in held:
            kernel.inputs, kernel.no_inputs = None, _GAVE_UP_INPUTS
        released = [self.follower.meetings.release(), *(extension.release() for extension in self.extensions)]
        return bool(held) or any(released)

    def before_made_up_value(self) -> None:
        if not self.guard.is_airtight and self.request.mode != "device":
            self.stop(_NO_LANDLOCK)

    def stop(self, reason: str) -> NoReturn:
        """It is reported at once, since a script may swallow even this exception."""
        if self.kernels:
            self.note_stop(reason, self.current_line())
        raise ScriptStopped(reason)

    def note_stop(self, reason: str, line: int | None) -> None:
        where = f" at line {line}" if line else ""
        self.context.emit("stopped", text=f"The script was stopped{where} {reason}.")

    def fail(self, kernel: CapturedKernel, failure: dict[str, Any]) -> None:
        kernel.error = failure
        self.update(kernel, error=failure)

    def withdraw_kernels_after(self, count: int) -> None:
        """For the configs that an autotuner tries and drops."""
        for index, kernel in enumerate(self.kernels[count:], count):
            self.judge.ledger.forget(index)
            kernel.index, kernel.error = None, kernel.error or {"message": "It was withdrawn."}
        del self.kernels[count:], self._handles[count:]
        self.context.emit("withdrawn", kept=count)

    def update(self, kernel: CapturedKernel, **fields: Any) -> None:
        self._emit(kernel, "update", **fields)

    def capture(self, func: Any, recipe: Recipe | None, **options: Any) -> Any:
        """Stands in for TileLang's compile call."""
        with self.own_time():
            kernel = self.make_kernel(len(self.kernels), func, recipe, **options)
            for known, handle in zip(self.kernels, self._handles, strict=True):
                if _same_kernel(known, kernel):
                    return handle
            if self.request.kernel_limit and len(self.kernels) >= self.request.kernel_limit:
                self.stop(f"by the limit of {self.request.kernel_limit} kernels")
            self.kernels.append(kernel)
            self.announce(len(self.kernels) - 1, kernel.name, kernel.target.name, recipe, kernel.tiles)
            self.context.progress(f"Lowering {kernel.name}")
            launch = functools.partial(self.launches, kernel)
            handle = None
            if self.on_device(kernel):
                handle = self.build_for_device(kernel)
            else:
                self.lower(kernel)
            if handle is None:
                handle = StubKernel(kernel, launch)
            else:
                handle.adapter.func = handle.torch_function = launch
            self._handles.append(handle)
            return handle

    def announce(
        self, index: int, name: str, target: str, recipe: Recipe | None, found: dict[str, Any]
    ) -> None:
        arguments, configs = (recipe.arguments, recipe.configs) if recipe else ({}, ())
        fields = {"name": name, "target": target, "arguments": plain(arguments), "configs": plain(configs)}
        self.context.emit("kernel", index=index, tiles=found, **fields)

    def variant(self, kernel: CapturedKernel, changes: Mapping[str, Any]) -> CapturedKernel:
        """The kernel with other jit arguments, not yet lowered. Raises what its function raises."""
        if kernel.recipe is None:
            raise ValueError(
                f"{kernel.name} does not come from a jit function, so it has no arguments to change"
            )
        made: CapturedKernel = kernel.recipe.make(changes)
        made.target = kernel.target
        return made

    def make_kernel(
        self, index: int | None, func: Any, recipe: Recipe | None, **options: Any
    ) -> CapturedKernel:
        out_idx, flags = options.get("out_idx"), options.get("compile_flags") or []
        outputs = [
            i % len(func.params) for i in ([out_idx] if isinstance(out_idx, int) else map(int, out_idx or ()))
        ]
        kernel = CapturedKernel(
            index,
            recipe.name if recipe else str(func.attrs["global_symbol"]),
            func,
            outputs,
            choose_target(self.request, options.get("target"), func),
            dict(options.get("pass_configs") or {}),
            [flags] if isinstance(flags, str) else list(map(str, flags)),
            options.get("execution_backend"),
            recipe,
            tiles.describe(func, outputs),
        )
        for extension in self.extensions:
            extension.captured(kernel)
        return kernel

    def lower(self, kernel: CapturedKernel) -> None:
        """Sets its `source` and `usage`, or its `error`."""
        with self._tracing(kernel) as tracer:
            lowering.lower(kernel, tracer)
            self._report_lowered(kernel)

    def build(self, kernel: CapturedKernel) -> None:
        """Sets the `binary` of a lowered kernel where there is a compiler, or its `error`."""
        with self._tracing(kernel), self._building(kernel) as build_source:
            build_source()

    def make_runnable(self, kernel: CapturedKernel) -> None:
        """Sets its `launcher`, or else its `error` or `not_run`."""
        if kernel.launcher or kernel.error or kernel.not_run:
            return
        if self.on_device(kernel):
            self.build_for_device(kernel)
        elif self.request.mode == "device" and kernel.target.kind != "c":
            kernel.not_run = (
                f"It is built for {kernel.target.name}, and the device is {self.request.default_target}."
            )
        elif not (reason := preview.too_large(kernel)):
            self.context.progress(f"Building the CPU preview of {kernel.name}")
            try:
                kernel.launcher = preview.compile_preview(kernel)
            except Exception as error:
                kernel.not_run = f"The CPU preview cannot run this kernel. {preview.explain(error)}"
        else:
            kernel.not_run = reason

    def on_device(self, kernel: CapturedKernel) -> bool:
        return self.request.mode == "device" and same_device(kernel.target.name, self.request.default_target)

    def evidence(self, kernel: CapturedKernel) -> str:
        if not self.on_device(kernel):
            return "cpu-preview"
        instrumented = kernel.prints or "device_assert" in kernel.source
        return "instrumented" if instrumented or any(e.instruments for e in self.extensions) else "measured"

    def backend(self, kernel: CapturedKernel) -> Backend:
        backend: Backend = resolve(kernel.target.backend)(kernel.target.kind, **kernel.target.backend_options)
        backend.context = self.context
        return backend

    def build_for_device(self, kernel: CapturedKernel) -> Any:
        with self._tracing(kernel) as tracer, self._building(kernel):
            handle = lowering.compile_for_device(kernel, tracer, lambda: self._report_lowered(kernel))
            share_stub(handle.adapter, os.path.join(self.request.scratch, "stubs"))
            kernel.launcher = handle.adapter.func
            return handle
        return None

    @contextlib.contextmanager
    def _tracing(self, kernel: CapturedKernel) -> Iterator[PassTracer]:
        """A failure inside becomes the kernel's `error`, and the script goes on."""
        snapshots = self.request.passes and kernel.index is not None
        tracer = PassTracer(functools.partial(self._emit, kernel), kernel.tiles["file"], snapshots)
        logged: list[str] = []
        try:
            with compiler_warnings.native_warnings(logged):
                yield tracer
        except _DoesNotFitError as refusal:
            kernel.fits, kernel.launcher = False, None
            place = {"file": kernel.tiles["file"], "line": kernel.tiles["line"]}
            self.fail(kernel, {"message": str(refusal), **place, "detail": ""})
        except CompilerMissingError as missing:
            kernel.not_run = str(missing) if self.on_device(kernel) else kernel.not_run
            self.update(kernel, no_binary=str(missing))
        except Exception as error:
            self.fail(kernel, {**self.script.describe(error), "pass_name": tracer.running})
        finally:
            self._report_warnings(kernel, logged, tracer)

    def _report_warnings(self, kernel: CapturedKernel, logged: list[str], tracer: PassTracer) -> None:
        found = self.logged_warnings.take(kernel)
        if kernel.index is None:
            return
        for message in dict.fromkeys(logged):
            found += compiler_warnings.placed(message, kernel, tracer.bounds_checked)
        known = len(kernel.warnings)
        for warning in (*found, *compiler_warnings.of_binary(kernel)):
            if warning not in kernel.warnings:
                kernel.warnings.append(warning)
        if len(kernel.warnings) > known:
            self.update(kernel, warnings=kernel.warnings)

    def _require_fit(self, kernel: CapturedKernel) -> None:
        usage, target = kernel.usage, kernel.target
        memory = bytes_by_memory(usage["scopes"], target.memories)
        registers = (kernel.binary or {}).get("registers") if len(usage["symbols"]) == 1 else None
        if refusal := target.limits.refusal(memory, usage["threads"], registers, usage["grid"]):
            raise _DoesNotFitError(refusal)

    @contextlib.contextmanager
    def _building(self, kernel: CapturedKernel) -> Iterator[Any]:
        def edit(source: str) -> str:
            self.context.progress(f"Building {kernel.name}")
            return functools.reduce(
                lambda text, extension: extension.source(kernel, text), self.extensions, source
            )

        with lowering.building_with(self.backend(kernel), kernel, edit) as build_source:
            yield build_source
        if kernel.binary:
            self.update(kernel, binary=kernel.binary)
            self._require_fit(kernel)

    def _report_lowered(self, kernel: CapturedKernel) -> None:
        source = {"text": kernel.source, "lines": list(kernel.source_lines.items())}
        self._emit(kernel, "lowered", source=source, usage=kernel.usage)
        self._require_fit(kernel)

    def _emit(self, kernel: CapturedKernel, event: str, /, **fields: Any) -> None:
        if kernel.index is not None:
            self.context.emit(event, index=kernel.index, **fields)


def _cache_folders() -> list[str]:
    """TileLang's is the folder for this version alone, since the one above it may be any of the user's."""
    root = tilelang.env.TILELANG_CACHE_DIR.partition(os.pathsep)[0]
    return [os.path.join(root, os.path.dirname(KernelCache._get_cache_namespace())), log_folder()]


def plain(value: Any) -> Any:
    """As JSON can hold it."""
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(getattr(key, "value", key)): plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else str(value)[:200]


def _same_kernel(one: CapturedKernel, other: CapturedKernel) -> bool:
    def settings(kernel: CapturedKernel) -> Any:
        arguments = kernel.recipe and plain(kernel.recipe.arguments)
        return (
            kernel.name,
            kernel.target,
            kernel.out_idx,
            plain(kernel.pass_configs),
            kernel.compile_flags,
            arguments,
        )

    return settings(one) == settings(other) and bool(tvm.ir.structural_equal(one.func, other.func))
