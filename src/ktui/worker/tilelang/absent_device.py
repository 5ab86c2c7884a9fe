"""Answers a script's questions about a device that is not there, or that this run must not touch."""

import contextlib
import importlib.machinery
import importlib.util
import math
import sys
import types
from collections.abc import Callable
from typing import Any

import tilelang
import torch
from tilelang.carver.arch.driver import cuda_driver

from ktui.worker.run.patching import wrap
from ktui.worker.run.provenance.operations import Reader
from ktui.worker.run.provenance.origins import Origin

_DO_NOTHING = (
    *(
        "synchronize",
        "set_device",
        "empty_cache",
        "manual_seed",
        "manual_seed_all",
        "init",
        "_lazy_init",
        "_sleep",
    ),
    *("reset_peak_memory_stats", "set_stream"),
)
_ZERO = ("current_device", "memory_allocated", "max_memory_allocated", "memory_reserved")


class _Inert(contextlib.nullcontext):  # type: ignore[type-arg]
    """A stream, an event or a graph."""

    cuda_stream = 0

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__(self)

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *_, **__: None


def pretend(properties: dict[str, Any], reader: Reader, replay: Callable[[], None]) -> None:
    """`replay` is called in place of a graph's replay."""
    device = types.SimpleNamespace(**properties)
    answers: dict[str, Any] = {
        **dict.fromkeys(_DO_NOTHING),
        **dict.fromkeys(_ZERO, 0),
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "get_device_name": device.name,
        "get_device_capability": (device.major, device.minor),
        "get_device_properties": device,
        "mem_get_info": (device.total_memory, device.total_memory),
    }

    def stubbed_time(*_: Any) -> float:
        reader.read(Origin(made_up="timer"), "scalar")
        return math.nan

    npu = _module("torch.npu")
    for module in (torch.cuda, npu):
        for name, answer in answers.items():
            setattr(module, name, _answering(answer))
        for name in ("Event", "Stream", "CUDAGraph", "device", "stream", "graph", "current_stream"):
            setattr(module, name, type(name, (_Inert,), {"elapsed_time": stubbed_time}))
    torch.cuda.CUDAGraph.replay = lambda _: replay()
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, _answering(0))
    torch.npu = npu
    torch.Tensor.npu = lambda tensor, *_, **__: tensor
    sys.modules.setdefault("torch_npu", _module("torch_npu"))
    torch.compile = lambda function=None, **_: function or (lambda function: function)
    generator = torch.Generator
    torch.Generator = type("Generator", (generator,), {"__new__": lambda *_, **__: generator()})

    shared = device.shared_memory_per_block_optin
    for name, answer in (
        ("get_cuda_device_properties", device),
        ("get_max_dynamic_shared_size_bytes", shared),
    ):
        wrap(cuda_driver, name, _answering(answer), also_in="tilelang")

    runtime_device = types.SimpleNamespace(
        exist=True, compute_version=f"{device.major}.{device.minor}", **properties
    )
    wrap(tilelang.tvm.runtime, "cuda", _answering(runtime_device), also_in="tvm")

    def do_bench(_: Any, fn: Callable[[], Any], *__: Any, quantiles: Any = None, **___: Any) -> Any:
        fn()  # An eager kernel is built by its first call.
        return [stubbed_time()] * len(quantiles) if quantiles and len(quantiles) > 1 else stubbed_time()

    wrap(tilelang.profiler, "do_bench", do_bench, also_in="tilelang")


def _answering(answer: Any) -> Callable[..., Any]:
    return lambda *_, **__: answer


def _module(name: str) -> types.ModuleType:
    return importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
