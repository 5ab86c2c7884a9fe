"""Times launches on a device."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ktui.model.kernel import Timing

METHOD = "device events, L2 flushed before each launch"

# Several times any L2, and slow enough to clear that the next launch is queued behind it.
_FLUSH_BYTES = 256 * 2**20
_BUDGET_MS = 40.0
_POLL_SECONDS = 0.0002
_MIN_SAMPLES, _MAX_SAMPLES = 7, 100


def finishes(torch_device: str, seconds: float) -> bool:
    """Waits for the current stream, but not for ever: a kernel may wait for one that is not launched yet."""
    done = getattr(torch, torch_device).Event()
    done.record()
    deadline = time.monotonic() + seconds
    while not done.query():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def sample(
    launch: Callable[[], Any],
    count: int,
    torch_device: str = "cuda",
    restore: Callable[[], None] | None = None,
) -> list[float]:
    """Milliseconds for each of `count` launches. `restore` is called, untimed, before each."""
    device = getattr(torch, torch_device)
    flush = torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device=torch_device)
    events = [(device.Event(enable_timing=True), device.Event(enable_timing=True)) for _ in range(count)]
    for start, end in events:
        if restore:
            restore()
        flush.zero_()
        start.record()
        launch()
        end.record()
    device.synchronize()
    return [start.elapsed_time(end) for start, end in events]


def restoring(args: Sequence[Any], updated: Sequence[bool]) -> Callable[[], None]:
    """Puts back what a kernel updates in place. A counter that ran on would lead it out of bounds."""
    tensors = [
        arg for arg, is_updated in zip(args, updated, strict=False) if is_updated and torch.is_tensor(arg)
    ]
    before = [tensor.clone() for tensor in tensors]

    def restore() -> None:
        for tensor, values in zip(tensors, before, strict=True):
            tensor.copy_(values)

    return restore


def measure(
    launch: Callable[[], Any],
    args: Sequence[Any],
    torch_device: str = "cuda",
    restore: Callable[[], None] | None = None,
) -> Timing:
    estimate = min(sample(launch, 3, torch_device, restore))
    count = max(_MIN_SAMPLES, min(_MAX_SAMPLES, int(_BUDGET_MS / max(estimate, 1e-3))))
    times = sample(launch, count, torch_device, restore)
    low, median, high = statistics.quantiles(times, n=4)
    device = getattr(torch, torch_device).get_device_name()
    return Timing(median, (high - low) / 2, count, device, METHOD, ", ".join(map(_describe, args)))


def _describe(arg: Any) -> str:
    if not isinstance(arg, torch.Tensor):
        return repr(arg)
    return f"{str(arg.dtype).removeprefix('torch.')}[{'×'.join(map(str, arg.shape))}]"
