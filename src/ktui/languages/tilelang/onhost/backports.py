"""Gives TileLang 0.1.11 the parts of later releases that the adapter uses. It acts as it is imported.

That is the last release with `tilelang.utils.target`, which DeepSeek's TileKernels imports. It records no
source lines, and its tile operations are not those that the simulator models.
"""

import contextlib
import importlib
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tilelang
from tilelang import tvm

from ktui.worker.run.patching import replaced, wrap

IS_NEEDED = tilelang.__version__.partition("+")[0] == "0.1.11"


def detect_as(codegen: str | dict[str, str]) -> None:
    """Makes that the target which TileLang finds by itself."""

    def determine(original: Callable[..., Any], target: Any = "auto", return_object: bool = False) -> Any:
        is_detected = target == "auto" and tvm.target.Target.current(allow_none=True) is None
        return original(codegen if is_detected else target, return_object)

    wrap(tilelang.utils.target, "determine_target", determine, also_in="tilelang")


@tvm.instrument.pass_instrument
class _OutermostPasses:
    """Tells an observer of the passes that no other pass runs."""

    def __init__(self, observer: Any, capture_nested: bool) -> None:
        assert not capture_nested
        self._observer = observer
        self._depth = 0
        self._state: Any = None

    def run_before_pass(self, mod: Any, info: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._state = self._observer.pass_started(mod, info)

    def run_after_pass(self, mod: Any, info: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._observer.pass_finished(mod, info, self._state)


@contextlib.contextmanager
def _instrumenting(name: str, tools: Sequence[Any]) -> Iterator[None]:
    """A kernel object makes its own `PassContext`, so the instruments are added from inside that."""
    original = tilelang.lower

    def lower(*args: Any, **kwargs: Any) -> Any:
        context = tvm.transform.PassContext.current()
        context.override_instruments([*context.instruments, *(one.create_pass_instrument() for one in tools)])
        return original(*args, **kwargs)

    with replaced(tilelang, "lower", lower):
        yield


def _place_of(func: Any) -> tuple[str, int] | None:
    code = getattr(getattr(func, "orig_func", None), "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else None


def _keeping_function(original: Callable[..., Any], jit_function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An eager kernel loses its function when its sizes are filled in."""
    func = original(jit_function, *args, **kwargs)
    func.orig_func = getattr(func, "orig_func", jit_function.orig_func)
    return func


def _without_pass_configs(original: Callable[..., Any], tuner: Any, /, **config: Any) -> Any:
    config.pop("__pass_configs")
    return original(tuner, **config)


def _resolving_backend(original: Callable[..., None], kernel: Any, /, *args: Any, **kwargs: Any) -> None:
    if kwargs.get("execution_backend") == "auto":
        resolve = importlib.import_module("tilelang.jit.execution_backend").resolve_execution_backend
        kwargs["execution_backend"] = resolve("auto", kwargs["target"])
    original(kernel, *args, **kwargs)


def _add_module(name: str, **members: Any) -> None:
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members)
    package, _, member = name.rpartition(".")
    setattr(sys.modules[package], member, module)


def _install() -> None:
    target, ir, nvcc, tuner, builder, cache = (
        importlib.import_module(f"tilelang.{name}")
        for name in (
            "utils.target",
            "ir",
            "contrib.nvcc",
            "autotuner.tuner",
            "language.eager.builder",
            "cache",
        )
    )
    _add_module("tilelang.backend.target", determine_target=target.determine_target)
    _add_module(
        "tilelang.instrumentation",
        PassEventObserver=object,
        PassInstrumentationTool=object,
        StackedPassInstrument=_OutermostPasses,
        compile_pass_instrumentation=_instrumenting,
    )
    vars(ir).update(
        get_stmt_span=lambda _: None, get_prim_func_span=_place_of, span_to_location=lambda place: place
    )
    vars(nvcc)["get_target_arch_and_code"] = lambda one: (
        nvcc.get_target_arch(nvcc.get_target_compute_version(one)),
        None,
    )
    vars(tuner)["_PASS_CONFIGS_KEY"] = "__pass_configs"
    wrap(tuner.AutoTuner, "_default_compile", _without_pass_configs)
    wrap(tilelang.JITKernel, "__init__", _resolving_backend)
    wrap(builder.JITFunc, "get_tir", _keeping_function)
    # It would give the script a kernel from the disk, which ktui would never see.
    wrap(cache, "load_frontend_cached", lambda *_, **__: None)


if IS_NEEDED:
    _install()
