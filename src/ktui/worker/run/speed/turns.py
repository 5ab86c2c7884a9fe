"""Times a kernel in turns with its previous version, so that what the device drifts by falls on both."""

import zlib
from collections.abc import Sequence
from typing import Any

import torch

from ktui.model.kernel import Turns
from ktui.model.speed import DeviceCall, Replay
from ktui.worker.run.adapter.instruments import InstrumentError
from ktui.worker.run.adapter.kernel import HostKernel
from ktui.worker.run.device import timing
from ktui.worker.run.provenance.origins import tensors_in
from ktui.worker.run.script_run import ScriptRun
from ktui.worker.run.tensors.snapshots import copies

# Atomics add up in another order each time.
_TOLERANCE = 0.02


class TurnTaker:
    """Making one records the kernel's launch, and raises `InstrumentError` unless that can be made again."""

    def __init__(self, run: ScriptRun, kernel: HostKernel) -> None:
        assert kernel.launcher and kernel.timing and kernel.inputs is not None
        if kernel.built is None:
            raise InstrumentError("It has no binary.")
        self._run, self._kernel, self._launcher = run, kernel, kernel.launcher
        self._instruments = run.backend(kernel.target).instruments()
        self._args = copies(kernel.inputs)
        self._restore = timing.restoring(self._args, kernel.updated)
        calls, returned = self._record(copies(kernel.inputs))
        self._returned = [torch.zeros_like(tensor) for tensor in returned]
        self._tensors = [*tensors_in(self._args), *self._returned]
        layout = repr((kernel.timing.inputs, [(one.dtype, one.shape, one.stride()) for one in self._tensors]))
        self.replay = Replay(kernel.name, layout, kernel.built.binary.data, calls)
        self._launch = self._instruments.load(self.replay.binary, calls, self._tensors)
        self._prove(copies(kernel.inputs))

    def take_turns(self, candidates: Sequence[Replay]) -> Turns | None:
        ours = self.replay
        earlier = next(
            (one for one in candidates if (one.name, one.layout) == (ours.name, ours.layout)), None
        )
        if earlier is None:
            return None
        launches = [self._instruments.load(earlier.binary, earlier.calls, self._tensors), self._launch]
        timer = timing.Timer(self._run.backend(self._kernel.target), self._run.request.warm_cache)
        before, after = timer.measure_in_turns(launches, self._args, self._restore)
        return Turns(zlib.crc32(earlier.binary), before, after)

    def _record(self, args: list[Any]) -> tuple[tuple[DeviceCall, ...], list[Any]]:
        if any(one is other for one, other in zip(tensors_in(args), tensors_in(self._args), strict=True)):
            raise InstrumentError("An argument is too large to copy.")
        returned: list[Any] = []

        def launch() -> list[Any]:
            result = self._launcher(*args)
            returned.extend(tensors_in(result) if self._kernel.returned else ())
            return [*tensors_in(args), *returned]

        calls = self._instruments.record(launch)
        # An address that was missed now leads to zeros, and the proof fails here and not in the next process.
        self._recorded_on = [tensor.zero_() for tensor in tensors_in((args, returned))]
        return calls, returned

    def _prove(self, args: list[Any]) -> None:
        expected = self._kernel.outputs(args, self._launcher(*args))
        self._launch()
        for ours, theirs in zip(self._kernel.outputs(self._args, self._returned), expected, strict=True):
            ours, theirs = ours.float().nan_to_num(), theirs.float().nan_to_num()
            if (ours - theirs).abs().sum() > _TOLERANCE * theirs.abs().sum():
                raise InstrumentError("Its launch, made again from the record, gives other values.")
