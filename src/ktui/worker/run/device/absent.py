"""Answers a script's questions about a device that is not there, or that this run must not touch."""

import contextlib
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

_DO_NOTHING = (
    "synchronize", "set_device", "empty_cache", "manual_seed", "manual_seed_all", "init", "_lazy_init",
    "_sleep", "reset_peak_memory_stats", "set_stream",
)  # fmt: skip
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


def pretend(
    properties: dict[str, Any], stubbed_time: Callable[[], float], replay: Callable[[], None]
) -> None:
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

    npu = _module("torch.npu")
    for module in (torch.cuda, npu):
        for name, answer in answers.items():
            setattr(module, name, _answering(answer))
        for name in ("Event", "Stream", "CUDAGraph", "device", "stream", "graph", "current_stream"):
            setattr(module, name, type(name, (_Inert,), {"elapsed_time": lambda *_: stubbed_time()}))
    torch.cuda.CUDAGraph.replay = lambda _: replay()
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, _answering(0))
    torch.npu = npu
    torch.Tensor.npu = lambda tensor, *_, **__: tensor
    torch.compile = lambda function=None, **_: function or (lambda function: function)
    generator = torch.Generator
    torch.Generator = type("Generator", (generator,), {"__new__": lambda *_, **__: generator()})


def provide_torch_npu() -> None:
    """It is for a script that imports it. Libraries that only look for it would want more of it."""
    sys.modules.setdefault("torch_npu", _module("torch_npu"))


def _answering(answer: Any) -> Callable[..., Any]:
    return lambda *_, **__: answer


def _module(name: str) -> types.ModuleType:
    return importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
