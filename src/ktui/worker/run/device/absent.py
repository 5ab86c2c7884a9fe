"""Answers a script's questions about a device that is not there, or that this run must not touch."""

import contextlib
import importlib.machinery
import importlib.util
import sys
import types
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ktui.worker.run.patching import wrap

_DO_NOTHING = (
    "synchronize", "set_device", "empty_cache", "ipc_collect", "init", "_lazy_init", "_sleep", "set_stream",
    "reset_peak_memory_stats", "reset_max_memory_allocated", "reset_accumulated_memory_stats",
    "set_per_process_memory_fraction", "set_sync_debug_mode", "graph_pool_handle",
)  # fmt: skip
_ZERO = ("current_device", "get_sync_debug_mode")
_MEMORY_FIGURES = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")
_INERT = ("Event", "Stream", "ExternalStream", "CUDAGraph", "device", "device_of", "graph")
_ALSO_IN_ACCELERATOR = (
    "device_count", "synchronize", "current_stream", "set_stream", "empty_cache", "reset_peak_memory_stats",
    *_MEMORY_FIGURES,
)  # fmt: skip


class _Inert(contextlib.nullcontext):  # type: ignore[type-arg]
    """A stream, an event or a graph. All work is done as it is asked for, so none is ever pending."""

    cuda_stream = 0
    device = torch.device("cuda", 0)

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__(self)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, 0

    def query(self) -> bool:
        return True

    def record_event(self, event: Any = None) -> Any:
        return event or torch.cuda.Event()

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *_, **__: None


class _Generator(torch.Generator):  # type: ignore[misc]
    """It draws on the CPU, whichever device it is made for."""

    def __new__(cls, *_: Any, **__: Any) -> Any:
        return super().__new__(cls)

    def __init__(self, device: Any = "cpu") -> None:
        self._device = torch.device(device)

    @property
    def device(self) -> Any:
        return self._device


def pretend(
    properties: dict[str, Any], stubbed_time: Callable[[], float], replay: Callable[[], None]
) -> None:
    """`replay` is called in place of a graph's replay."""
    device = types.SimpleNamespace(uuid=uuid.UUID(int=0), **properties)
    inert = {name: type(name, (_Inert,), {"elapsed_time": lambda *_: stubbed_time()}) for name in _INERT}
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
    members: dict[str, Any] = {
        **{name: _answering(answer) for name, answer in answers.items()},
        **inert,
        # What a script measures of the memory is made up, as its times are.
        **dict.fromkeys(_MEMORY_FIGURES, lambda *_, **__: stubbed_time()),
        "memory_stats": lambda *_, **__: defaultdict(stubbed_time),
        "memory_summary": lambda *_, **__: f"Allocated: {stubbed_time()}",
        "make_graphed_callables": lambda callables, *_, **__: callables,
        **_streams(inert["Stream"]()),
        **_random_numbers(),
    }

    npu = _module("torch.npu")
    for module in (torch.cuda, npu):
        vars(module).update(members)
    torch.cuda.CUDAGraph.replay = lambda _: replay()
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        setattr(torch.cuda.nvtx, name, _answering(0))
    torch.cuda.profiler.start = torch.cuda.profiler.stop = torch.Tensor.record_stream = _answering(None)
    profiler_calls = dict.fromkeys(("cudaProfilerStart", "cudaProfilerStop"), _answering(0))
    torch.cuda.cudart = _answering(types.SimpleNamespace(**profiler_calls))
    torch._C._cuda_getCurrentRawStream = _answering(0)
    if hasattr(torch, "accelerator"):
        vars(torch.accelerator).update(
            {name: members[name] for name in _ALSO_IN_ACCELERATOR},
            current_accelerator=_answering(torch.device("cuda")),
            current_device_index=_answering(0),
            set_device_index=_answering(None),
        )
    _pretend_for_torch_itself(stubbed_time)
    torch.npu = npu
    torch.Tensor.npu = lambda tensor, *_, **__: tensor
    torch.compile = lambda function=None, **_: function or (lambda function: function)
    torch.Generator, torch.Stream, torch.Event = _Generator, inert["Stream"], inert["Event"]


def _streams(default: _Inert) -> dict[str, Any]:
    entered = [default]

    @contextlib.contextmanager
    def stream(stream: Any) -> Iterator[None]:
        entered.append(stream or entered[-1])
        try:
            yield
        finally:
            entered.pop()

    return {
        "stream": stream,
        "default_stream": _answering(default),
        "current_stream": lambda *_, **__: entered[-1],
    }


def _random_numbers() -> dict[str, Any]:
    """The CPU's generator draws the device's numbers too."""
    generator = torch.default_generator
    return {
        "default_generators": (generator,),
        "manual_seed": lambda seed: generator.manual_seed(int(seed)),
        "manual_seed_all": lambda seed: generator.manual_seed(int(seed)),
        "initial_seed": generator.initial_seed,
        "get_rng_state": lambda *_, **__: generator.get_state(),
        "get_rng_state_all": lambda: [generator.get_state()],
        "set_rng_state": lambda new_state, *_, **__: generator.set_state(new_state),
        "set_rng_state_all": lambda new_states: generator.set_state(new_states[0]),
    }


def _pretend_for_torch_itself(stubbed_time: Callable[[], float]) -> None:
    """Settings that a script makes for the device must hold for the CPU, where its tensors are."""

    def for_the_cpu_too(original: Callable[..., Any], *args: Any) -> None:
        original(*args)
        if args[0] == "cuda":
            original("cpu", *args[1:])

    def as_a_time(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        stubbed_time()
        return original(*args, **kwargs)

    def on_the_cpu(original: Callable[..., Any], profile: Any, **options: Any) -> None:
        original(profile, **{**options, "activities": [torch.profiler.ProfilerActivity.CPU]})

    for name in ("set_autocast_enabled", "set_autocast_dtype"):
        wrap(torch, name, for_the_cpu_too)
    # The CPU has none of the attention kernels that a script may insist on.
    torch._C._set_sdp_use_math = _answering(None)
    # A profile holds no launch, so what is computed from one is stubbed.
    wrap(torch.profiler.profile, "__init__", on_the_cpu)
    for name in ("events", "key_averages"):
        wrap(torch.profiler.profile, name, as_a_time)


def provide_torch_npu() -> None:
    """It is for a script that imports it. Libraries that only look for it would want more of it."""
    sys.modules.setdefault("torch_npu", _module("torch_npu"))


def _answering(answer: Any) -> Callable[..., Any]:
    return lambda *_, **__: answer


def _module(name: str) -> types.ModuleType:
    return importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
