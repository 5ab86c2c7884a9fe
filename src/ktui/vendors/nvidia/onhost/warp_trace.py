"""After a script has run, builds one of its kernels again with probes, and reads what they recorded."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

import torch

from ktui.vendors.nvidia.onhost import probes, ptx_probes
from ktui.vendors.nvidia.onhost.warp_records import NotTraced, WarpsTraced, WarpTraceSpec
from ktui.worker.run.adapter.kernel import HostKernel, Launcher
from ktui.worker.run.device import timing
from ktui.worker.run.extension import Extension
from ktui.worker.run.script_run import ScriptRun
from ktui.worker.run.tensors.snapshots import copies

OVERHEAD_AIM = 0.05
_ROUNDS, _LAUNCHES = 5, 10


class WarpTrace(Extension[WarpTraceSpec]):
    """The script's own kernel stays as it is, so the script's checks and times still mean what they did."""

    def __init__(self, run: ScriptRun, spec: WarpTraceSpec) -> None:
        super().__init__(run, spec)
        self._probed: HostKernel | None = None
        self._address = 0
        self._coarse = False
        self._probes: list[probes.Probe] = []

    def source(self, kernel: HostKernel, source: str) -> str:
        if kernel is self._probed and kernel.lowered and kernel.lowered.source.syntax == "PTX":
            source, self._probes = ptx_probes.instrument(
                source, kernel.source_lines, self._address, self.spec.block, self._coarse
            )
        elif kernel is self._probed:
            source, self._probes = probes.instrument(
                source, kernel.outline, kernel.source_lines, self._address, self.spec.block, self._coarse
            )
        return source

    def finished(self) -> None:
        ran = [k for k in self.run.kernels if k.inputs is not None and k.launcher and self.run.on_device(k)]
        named = [kernel for kernel in ran if self.spec.kernel in (None, kernel.name)]
        if not named:
            return
        kernel = next((kernel for kernel in named if kernel.index == self.spec.index), named[0])
        traced = self._trace(kernel, coarse=False)
        if isinstance(traced, WarpsTraced) and traced.probed_ms > traced.plain_ms * (1 + OVERHEAD_AIM):
            lighter = self._trace(kernel, coarse=True)
            if isinstance(lighter, WarpsTraced) and _is_lighter(lighter, traced):
                traced = lighter
        self.run.context.emit(traced)

    def _trace(self, kernel: HostKernel, coarse: bool) -> WarpsTraced | NotTraced:
        # Its address goes into the source, because the kernel's signature has to stay as it is.
        buffer = torch.zeros(probes.MAX_WARPS, probes.WARP_BYTES // 8, dtype=torch.int64, device="cuda")
        self._address, self._coarse = buffer.data_ptr(), coarse
        self._probed = probed = dataclasses.replace(kernel)
        self.run.builds.make_runnable(probed)
        as_written, with_probes, inputs = kernel.launcher, probed.launcher, kernel.inputs or []
        if as_written is None or with_probes is None:
            reason = probed.error.message if probed.error else probed.not_run
            return NotTraced(kernel.index, f"It does not build with probes: {reason}")
        self.run.context.progress(f"Tracing {kernel.name}")
        expected, again, actual = (_outputs(kernel, one) for one in (as_written, as_written, with_probes))
        arguments, timer = copies(inputs), timing.Timer(self.run.backend(kernel.target))

        def time(launcher: Launcher) -> list[float]:
            return timer.between_events(lambda: launcher(*arguments), _LAUNCHES)

        # They take turns, so that a drifting clock touches both alike.
        rounds = [(time(as_written), time(with_probes)) for _ in range(_ROUNDS)]
        plain_ms, probed_ms = (
            statistics.median(ms for turn in side for ms in turn) for side in zip(*rounds, strict=True)
        )
        buffer.zero_()
        arguments = copies(inputs)
        timer.between_events(lambda: with_probes(*arguments), 1)
        return WarpsTraced(
            kernel.index,
            tuple(self._probes),
            coarse,
            tuple(warp[: int(warp[5]) // 8].numpy().tobytes() for warp in buffer.cpu()),
            plain_ms,
            probed_ms,
            timer.method(),
            torch.cuda.get_device_name(),
            _difference(actual, expected),
            _difference(again, expected),
        )


def _is_lighter(one: WarpsTraced, other: WarpsTraced) -> bool:
    return len(one.probes) < len(other.probes) and one.probed_ms < other.probed_ms


def _outputs(kernel: HostKernel, launcher: Launcher) -> list[Any]:
    arguments = copies(kernel.inputs or [])
    outputs = kernel.outputs(arguments, launcher(*arguments))
    torch.cuda.synchronize()
    return outputs


def _difference(actual: Sequence[Any], expected: Sequence[Any]) -> float | None:
    """Returns the largest between two sets of tensors, or `None` if they have the same bits."""

    def bits(tensor: Any) -> Any:
        return tensor.contiguous().reshape(-1).view(torch.uint8)

    differing = [(a, b) for a, b in zip(actual, expected, strict=True) if not torch.equal(bits(a), bits(b))]
    return max(
        (float((a.double() - b.double()).abs().nan_to_num(1e30, 1e30).max()) for a, b in differing),
        default=None,
    )
