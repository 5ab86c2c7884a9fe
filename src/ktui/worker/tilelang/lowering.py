"""Takes a kernel through TileLang's passes, once, whether or not it will be launched."""

import importlib
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tilelang
from tilelang import tvm
from tilelang.backend.target import determine_target
from tilelang.instrumentation import compile_pass_instrumentation
from tilelang.jit.kernel import JITKernel
from tilelang.transform.pass_config import normalize_pass_configs

from ktui.worker.run.patching import replaced
from ktui.worker.tilelang import tiles
from ktui.worker.tilelang.backend import Backend
from ktui.worker.tilelang.kernel import CapturedKernel
from ktui.worker.tilelang.preview import for_cpu
from ktui.worker.tilelang.tracing import PassTracer, strip_line_directives

# The attribute `tilelang.engine.lower` is the function of that name.
_engine: Any = importlib.import_module("tilelang.engine.lower")
_generate = _engine.device_codegen_without_compile
_FLAGS = "tl.device_compile_flags"
# TileLang has these checks off by default. They only warn, and leave the generated code as it is.
_CHECKS = {"tl.disable_data_race_check": False, "tl.disable_out_of_bound_warning": False}
_LINE_DIRECTIVES = "tl.emit_line_directives"


def lower(kernel: CapturedKernel, tracer: PassTracer) -> None:
    """Fills in the kernel's source and usage."""

    def generate(*args: Any) -> Any:
        return _generate_source(kernel, tracer, *args)

    target = target_of(kernel)
    with (
        for_cpu(kernel) if kernel.target.kind == "c" else _as_it_is(kernel) as (func, extra_config),
        replaced(_engine, "device_codegen_without_compile", generate),
        tvm.transform.PassContext(
            3,
            config=_with_checks(kernel, pass_config(kernel)) | extra_config,
            instruments=_instruments(tracer),
        ),
        target,
    ):
        tilelang.lower(func, target=target)


def compile_for_device(kernel: CapturedKernel, tracer: PassTracer, lowered: Callable[[], None]) -> Any:
    """TileLang's own kernel object, made afresh. `lowered` is called before the slow binary build."""
    once: list[bool] = []

    def after_source(codegen: Callable[..., Any]) -> Callable[..., Any]:
        def generate(*args: Any) -> Any:
            if not once:
                once.append(True)
                _generate_source(kernel, tracer, *args)
                lowered()
            return codegen(*args)

        return generate

    with (
        replaced(_engine, "device_codegen", after_source(_engine.device_codegen)),
        replaced(_engine, "device_codegen_without_compile", after_source(_generate)),
        compile_pass_instrumentation(name=kernel.name, tools=[tracer.tool()]),
    ):
        return JITKernel(
            kernel.func,
            out_idx=kernel.out_idx or None,
            execution_backend=kernel.execution_backend or tilelang.env.get_default_execution_backend(),
            target=target_of(kernel),
            pass_configs=_with_checks(kernel, kernel.pass_configs),
            compile_flags=kernel.compile_flags or None,
        )


@contextmanager
def building_with(
    backend: Backend, kernel: CapturedKernel, edit: Callable[[str], str]
) -> Iterator[Callable[[], None]]:
    """Sends TileLang's binary builds through `backend`. Yields a function that builds the kernel's source."""
    original = tvm.ffi.get_global_func(backend.callback, allow_missing=True)

    def build(source: str, target: Any, *rest: Any) -> bytearray:
        source = edit(str(source))
        config = pass_config(kernel)
        kernel.binary = backend.build(source, target, config, lambda: original(source, target, *rest))
        return bytearray(kernel.binary["data"])

    def build_source() -> None:
        with tvm.transform.PassContext(3, config=pass_config(kernel)) as context, target_of(kernel) as target:
            build(kernel.source, target, context.config)

    tvm.ffi.register_global_func(backend.callback, build, override=True)
    try:
        yield build_source
    finally:
        if original is not None:
            tvm.ffi.register_global_func(backend.callback, original, override=True)


def target_of(kernel: CapturedKernel) -> Any:
    return determine_target(kernel.target.tilelang, return_object=True)


def pass_config(kernel: CapturedKernel) -> dict[str, Any]:
    config = {
        getattr(key, "value", key): value
        for key, value in normalize_pass_configs(kernel.pass_configs).items()
    }
    own_flags = config.get(_FLAGS, [])
    if flags := [*([own_flags] if isinstance(own_flags, str) else own_flags), *kernel.compile_flags]:
        config[_FLAGS] = flags
    return config


def _with_checks(kernel: CapturedKernel, config: dict[str, Any]) -> dict[str, Any]:
    """Only for the kernels that the user is shown. The script's own setting of either comes first."""
    if kernel.index is None:
        return config
    named = {getattr(key, "value", key) for key in config}
    return config | {key: value for key, value in _CHECKS.items() if key not in named}


@contextmanager
def _as_it_is(kernel: CapturedKernel) -> Iterator[tuple[Any, dict[str, Any]]]:
    yield kernel.func, {}


def _instruments(tracer: PassTracer) -> list[Any]:
    return [tracer.tool().create_pass_instrument()]


def _generate_source(kernel: CapturedKernel, tracer: PassTracer, device_mod: Any, *rest: Any) -> Any:
    context = tvm.transform.PassContext.current()
    # 0.1.16 can mark every line; before it the setting is a switch.
    is_level = "Bool" not in str(tvm.transform.PassContext.list_configs()[_LINE_DIRECTIVES]).title()
    config = {**dict(context.config), _LINE_DIRECTIVES: 2 if is_level else True}
    with tvm.transform.PassContext(3, config=config, instruments=_instruments(tracer)):
        module = _generate(device_mod, *rest)
    tracer.stopped = True
    kernel.source, kernel.source_lines = strip_line_directives(
        str(module.inspect_source()), kernel.tiles["file"], kernel.tiles["line"]
    )
    kernel.usage = _usage(device_mod)
    return module


def _usage(device_mod: Any) -> dict[str, Any]:
    """Of a kernel with several device functions, the largest figures."""
    usage: dict[str, Any] = {"symbols": [], "scopes": {}, "threads": None, "grid": []}
    for function in device_mod.functions.values():
        usage["symbols"].append(str(function.attrs.get("global_symbol", "")))
        extents = {str(tag): tiles.constant(n) for tag, n in function.attrs.get("thread_extent", {}).items()}
        threads = [n for tag, n in extents.items() if tag.startswith("threadIdx") and isinstance(n, int)]
        if threads:
            usage["threads"] = max(usage["threads"] or 0, math.prod(threads))
        usage["grid"] = usage["grid"] or [
            n for tag, n in sorted(extents.items()) if tag.startswith("blockIdx")
        ]
        for scope, size in _allocations(function).items():
            usage["scopes"][scope] = max(usage["scopes"].get(scope, 0), size)
    return usage


def _allocations(function: Any) -> dict[str, int]:
    scopes: dict[str, int] = {}

    def note(node: Any) -> None:
        if isinstance(node, tvm.tirx.AllocBuffer) and (scope := node.buffer.scope()).startswith("shared"):
            scopes[scope] = scopes.get(scope, 0) + (tiles.size_in_bytes(node.buffer) or 0)

    tvm.tirx.stmt_functor.post_order_visit(function.body, note)
    if isinstance(dynamic := tiles.constant(function.attrs.get("dyn_shared_memory_buf", 0)), int) and dynamic:
        scopes["shared.dyn"] = dynamic
    return scopes
