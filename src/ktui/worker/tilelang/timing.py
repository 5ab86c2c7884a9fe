"""Times launches on a device."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

import torch

METHOD = "device events, L2 flushed before each launch"

# Several times any L2, and slow enough to clear that the next launch is queued behind it.
_FLUSH_BYTES = 256 * 2**20
_BUDGET_MS = 40.0
_MIN_SAMPLES, _MAX_SAMPLES = 7, 100


def copies(args: Sequence[Any]) -> list[Any]:
    """With the strides of the originals."""

    def copy(tensor: Any) -> Any:
        if tensor.is_contiguous():
            return tensor.detach().clone()
        storage = tensor.untyped_storage().clone()
        return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())

    return [copy(arg) if isinstance(arg, torch.Tensor) else arg for arg in args]


def sample(launch: Callable[[], Any], count: int, torch_device: str = "cuda") -> list[float]:
    """Milliseconds for each of `count` launches."""
    device = getattr(torch, torch_device)
    flush = torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device=torch_device)
    events = [(device.Event(enable_timing=True), device.Event(enable_timing=True)) for _ in range(count)]
    for start, end in events:
        flush.zero_()
        start.record()
        launch()
        end.record()
    device.synchronize()
    return [start.elapsed_time(end) for start, end in events]


def measure(launch: Callable[[], Any], args: Sequence[Any], torch_device: str = "cuda") -> dict[str, Any]:
    """Most of the fields of a `Timing`."""
    estimate = min(sample(launch, 3, torch_device))
    count = max(_MIN_SAMPLES, min(_MAX_SAMPLES, int(_BUDGET_MS / max(estimate, 1e-3))))
    times = sample(launch, count, torch_device)
    low, median, high = statistics.quantiles(times, n=4)
    return {
        "median_ms": median,
        "spread_ms": (high - low) / 2,
        "samples": count,
        "device": getattr(torch, torch_device).get_device_name(),
        "method": METHOD,
        "inputs": ", ".join(map(_describe, args)),
    }


def _describe(arg: Any) -> str:
    if not isinstance(arg, torch.Tensor):
        return repr(arg)
    return f"{str(arg.dtype).removeprefix('torch.')}[{'×'.join(map(str, arg.shape))}]"
