"""After a script has run, builds one of its kernels again with probes, and reads what they recorded."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ktui.vendors.nvidia.onhost import probes
from ktui.worker.tilelang.extension import Extension

if TYPE_CHECKING:
    from ktui.worker.tilelang.kernel import CapturedKernel
    from ktui.worker.tilelang.run import ScriptRun

EXTRA = "warp_trace"
OVERHEAD_AIM = 0.05
_ROUNDS, _LAUNCHES = 5, 10


class WarpTrace(Extension):
    """The script's own kernel stays as it is, so the script's checks and times still mean what they did."""

    def __init__(self, run: "ScriptRun", kernel: str | None, index: int | None, block: Sequence[int]) -> None:
        super().__init__(run)
        self._name, self._index, self._block = kernel, index, block
        self._probed: CapturedKernel | None = None
        self._options: dict[str, Any] = {}
        self._probes: list[probes.Probe] = []

    def source(self, kernel: "CapturedKernel", source: str) -> str:
        if kernel is self._probed:
            source, self._probes = probes.instrument(
                source, kernel.tiles, kernel.source_lines, **self._options
            )
        return source

    def finished(self) -> None:
        ran = [k for k in self.run.kernels if k.inputs is not None and k.launcher and self.run.on_device(k)]
        named = [kernel for kernel in ran if self._name in (None, kernel.name)]
        for kernel in sorted(named, key=lambda kernel: kernel.index != self._index)[:1]:
            record = self._trace(kernel, coarse=False)
            if "error" not in record and record["probed_ms"] > record["plain_ms"] * (1 + OVERHEAD_AIM):
                lighter = self._trace(kernel, coarse=True)
                fewer = "error" not in lighter and len(lighter["probes"]) < len(record["probes"])
                record = lighter if fewer and lighter["probed_ms"] < record["probed_ms"] else record
            kernel.extras[EXTRA] = record

    def _trace(self, kernel: "CapturedKernel", coarse: bool) -> dict[str, Any]:
        import torch

        from ktui.worker.run import timing
        from ktui.worker.run.snapshots import copies

        # Its address goes into the source, because the kernel's signature has to stay as it is.
        buffer = torch.zeros(probes.MAX_WARPS, probes.WARP_BYTES // 8, dtype=torch.int64, device="cuda")
        self._options = {"buffer": buffer.data_ptr(), "block": self._block, "coarse": coarse}
        self._probed = probed = dataclasses.replace(kernel, index=None, launcher=None, binary=None, extras={})
        self.run.make_runnable(probed)
        if probed.launcher is None:
            reason = probed.error["message"] if probed.error else probed.not_run
            return {"error": f"It does not build with probes: {reason}"}
        self.run.context.progress(f"Tracing {kernel.name}")
        expected, again, actual = (_outputs(one) for one in (kernel, kernel, probed))
        arguments = copies(kernel.inputs or [])

        def time(one: Any) -> list[float]:
            return timing.sample(lambda: one.launcher(*arguments), _LAUNCHES)

        # In turns, so that a drifting clock touches both alike.
        rounds = [(time(kernel), time(probed)) for _ in range(_ROUNDS)]
        plain_ms, probed_ms = (
            statistics.median(ms for turn in side for ms in turn) for side in zip(*rounds, strict=True)
        )
        buffer.zero_()
        arguments = copies(kernel.inputs or [])
        timing.sample(lambda: probed.launcher and probed.launcher(*arguments), 1)
        words = buffer.cpu()
        return {
            "probes": [dataclasses.asdict(probe) for probe in self._probes],
            "coarse": coarse,
            "warps": [warp[: int(warp[5]) // 8].numpy().tobytes() for warp in words],
            "plain_ms": plain_ms,
            "probed_ms": probed_ms,
            "method": timing.METHOD,
            "device": torch.cuda.get_device_name(),
            "difference": _difference(actual, expected),
            "own_difference": _difference(again, expected),
        }


def _outputs(kernel: "CapturedKernel") -> list[Any]:
    import torch

    from ktui.worker.run.snapshots import copies

    assert kernel.launcher
    arguments = copies(kernel.inputs or [])
    outputs = kernel.outputs(arguments, kernel.launcher(*arguments))
    torch.cuda.synchronize()
    return outputs


def _difference(actual: Sequence[Any], expected: Sequence[Any]) -> float | None:
    """The largest between two sets of tensors, or `None` if they have the same bits."""
    import torch

    def bits(tensor: Any) -> Any:
        return tensor.contiguous().reshape(-1).view(torch.uint8)

    differing = [(a, b) for a, b in zip(actual, expected, strict=True) if not torch.equal(bits(a), bits(b))]
    return max(
        (float((a.double() - b.double()).abs().nan_to_num(1e30, 1e30).max()) for a, b in differing),
        default=None,
    )
