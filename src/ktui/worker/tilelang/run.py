"""One run of a script: each kernel is reported as it is captured, lowered, built, checked and timed."""

import contextlib
import functools
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from tilelang import tvm

from ktui.worker.context import JobContext, resolve
from ktui.worker.tilelang import lowering, preview, tiles
from ktui.worker.tilelang.backend import Backend, CompilerMissingError
from ktui.worker.tilelang.extension import Extension
from ktui.worker.tilelang.host_stub import share_stub
from ktui.worker.tilelang.kernel import CapturedKernel, Recipe
from ktui.worker.tilelang.launching import Launches
from ktui.worker.tilelang.limits import Clock, LimitReached
from ktui.worker.tilelang.request import Request
from ktui.worker.tilelang.script import UserScript
from ktui.worker.tilelang.stub import StubKernel
from ktui.worker.tilelang.targets import choose_target, same_device
from ktui.worker.tilelang.tensors import PREVIEW_ELEMENTS, STUB_ELEMENTS, Observer, StandIn, unobserved
from ktui.worker.tilelang.tracing import PassTracer


class ScriptRun:
    def __init__(self, context: JobContext, request: Request) -> None:
        self.context = context
        self.request = request
        self.kernels: list[CapturedKernel] = []
        self.script = UserScript(
            request.path, lambda path, data: context.emit("source", path=path, data=data)
        )
        self.clock = Clock(request.time_limit)
        self.launches = Launches(self)
        real_elements = {"compile": STUB_ELEMENTS, "preview": PREVIEW_ELEMENTS}.get(request.mode)
        self.observer = StandIn(real_elements) if real_elements else Observer()
        self.failed_in: dict[BaseException, Recipe | CapturedKernel] = {}
        """What an exception came out of: a jit function, or a launch."""
        self._handles: list[Any] = []
        self._depth = 0
        self._lock = threading.RLock()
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
                raise LimitReached(f"limit of {self.request.kernel_limit} kernels")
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
            if self.request.stubs:
                share_stub(handle.adapter, self.request.stubs)
            kernel.launcher = handle.adapter.func
            return handle
        return None

    @contextlib.contextmanager
    def _tracing(self, kernel: CapturedKernel) -> Iterator[PassTracer]:
        """A failure inside becomes the kernel's `error`, and the script goes on."""
        snapshots = self.request.passes and kernel.index is not None
        tracer = PassTracer(functools.partial(self._emit, kernel), kernel.tiles["file"], snapshots)
        try:
            yield tracer
        except CompilerMissingError as missing:
            kernel.not_run = str(missing) if self.on_device(kernel) else kernel.not_run
            self.update(kernel, no_binary=str(missing))
        except Exception as error:
            kernel.error = {**self.script.describe(error), "pass_name": tracer.running}
            self.update(kernel, error=kernel.error)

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

    def _report_lowered(self, kernel: CapturedKernel) -> None:
        source = {"text": kernel.source, "lines": list(kernel.source_lines.items())}
        self._emit(kernel, "lowered", source=source, usage=kernel.usage)

    def _emit(self, kernel: CapturedKernel, event: str, /, **fields: Any) -> None:
        if kernel.index is not None:
            self.context.emit(event, index=kernel.index, **fields)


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
