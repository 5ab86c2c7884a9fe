"""Runs each MLIR pass by itself, so that it can be timed and its result printed."""

import os
import re
import signal
import tempfile
import time
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from triton._C import libtriton

from ktui.languages.triton.onhost import pass_logs, printouts
from ktui.model.kernel import CompilerWarning
from ktui.model.passes import UNPRINTED
from ktui.model.run_events import Printout
from ktui.worker.run.adapter.compilation import Compilation
from ktui.worker.run.patching import replaced

# In the LLVM dialect a matrix product has some 20,000, which take seconds to print and compare.
_MOST_OPERATIONS = 2500
_NOT_PRINTED = Printout(
    "In LLVM's dialect this kernel is too long to print at each save.\n"
    "The LLVM action of the Passes pane prints it, and so does `ktui passes --llvm`.",
    syntax=UNPRINTED,
)
_DUMP_SECONDS = 60
_PASS_NAME = re.compile(r"([\w-]+)(?:\{.*)?\)*$")
_PassManager = libtriton.ir.pass_manager


class Tracer:
    def __init__(self, compilation: Compilation, file: str | None) -> None:
        self._compilation = compilation
        self._file = file
        self._text = ""
        self._prints = compilation.wants_ir
        self._started = 0.0
        self.wants_llvm_passes = compilation.wants_llvm_passes

    @contextmanager
    def installed(self) -> Iterator[None]:
        with replaced(libtriton.ir, "pass_manager", lambda context: _Pipeline(context, self)):
            yield

    def run(self, manager: Any, module: Any, stage: tuple[Any, ...], is_first: bool) -> None:
        """Between two pipelines, the backend's Python may have changed the module."""
        pipeline = manager.get_pipeline_str()
        name = _PASS_NAME.search(pipeline.partition("{")[0])
        self.start(name[1] if name else pipeline, self._printout(module) if is_first else None)
        manager.run(module, *stage)
        self.finish(lambda: self._printout(module, may_grow="gpu-to-llvm" in pipeline))

    def optimize(self, original: Callable[..., None], module: Any, *args: Any, **kwargs: Any) -> None:
        """LLVM's passes have no hook, and so no times."""
        compilation = self._compilation
        if self.wants_llvm_passes:
            text = str(module)
            self.finish(lambda: printouts.of_llvm_functions(printouts.llvm_functions(text), text, self._file))
            dumps, is_whole = _dumps_of(lambda: original(module, *args, **kwargs))
            for log in pass_logs.split(dumps):
                for name, _, printout in pass_logs.changes(log, self._file):
                    compilation.pass_started(name, None)
                    compilation.pass_finished(None, printout)
            if not is_whole:
                left_out = f"LLVM printed its passes for {_DUMP_SECONDS} s. The rest are in llvm-optimize."
                compilation.warn(CompilerWarning(left_out))
            self.start("llvm-optimize")
        original(module, *args, **kwargs)

    def start(self, name: str, before: Printout | None = None) -> None:
        self._compilation.pass_started(name, before)
        self._started = time.perf_counter()

    def finish(self, printout: Callable[[], Printout | None]) -> None:
        seconds = time.perf_counter() - self._started
        self._compilation.pass_finished(seconds, printout() if self._compilation.wants_ir else None)

    def _printout(self, module: Any, may_grow: bool = False) -> Printout | None:
        if self._prints and may_grow and not self.wants_llvm_passes:
            operations: list[Any] = []
            module.walk(operations.append)
            if len(operations) > _MOST_OPERATIONS:
                self._prints = False
                return _NOT_PRINTED
        if not self._prints or (text := module.str()) == self._text:
            return None
        self._text = text
        return printouts.of_mlir(text, self._file)


def _dumps_of(optimize: Callable[[], None]) -> tuple[str, bool]:
    """Returns what LLVM prints, and whether it got to the end. It never stops printing, hence the fork."""
    with tempfile.TemporaryFile() as file:
        if (child := os.fork()) == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(_DUMP_SECONDS)
                os.dup2(file.fileno(), 2)
                os.environ["LLVM_IR_ENABLE_DUMP"] = "1"
                optimize()
            finally:
                os._exit(0)
        status = os.waitpid(child, 0)[1]
        file.seek(0)
        return file.read().decode(errors="replace"), status == 0


class _Pipeline:
    """Stands in for a pass manager, and gives each pass a real one of its own."""

    def __init__(self, context: Any, tracer: Tracer) -> None:
        self._context = context
        self._tracer = tracer
        self._managers: list[Any] = []
        self._is_debugged = False

    def enable_debug(self) -> Any:
        self._is_debugged = True
        return _PassManager(self._context).enable_debug()

    def new_manager(self) -> Any:
        manager = _PassManager(self._context)
        if self._is_debugged:
            manager.enable_debug()
        self._managers.append(manager)
        return manager

    def run(self, module: Any, *stage: Any) -> None:
        for manager in self._managers:
            self._tracer.run(manager, module, stage, is_first=manager is self._managers[0])


def adapt_bindings(module: types.ModuleType = libtriton) -> None:
    """Lets every function that adds a pass take a `_Pipeline`. A binding's signature is its docstring."""
    for name, value in list(vars(module).items()):
        if isinstance(value, types.ModuleType):
            adapt_bindings(value)
        elif not isinstance(value, type) and "ir.pass_manager" in (value.__doc__ or "").partition("\n")[0]:
            setattr(module, name, _adapted(value))


def _adapted(add: Callable[..., Any]) -> Callable[..., Any]:
    def adapted(manager: Any, *args: Any, **kwargs: Any) -> Any:
        return add(manager.new_manager() if isinstance(manager, _Pipeline) else manager, *args, **kwargs)

    return adapted
