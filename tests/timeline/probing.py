"""Builds a script's kernels with probes where there is no GPU to run them."""

from dataclasses import dataclass

from ktui.model.request import ExtensionSpec
from ktui.model.wire import Event
from ktui.vendors.nvidia.onhost.probes import Probe, instrument
from ktui.worker.run.extension import Extension

BUFFER = 0x7F00_0000_0000


@dataclass(frozen=True)
class ProbingSpec(ExtensionSpec):
    factory = f"{__name__}:BuildWithProbes"


@dataclass(frozen=True)
class Planned(Event):
    fine: list[Probe]
    coarse: list[Probe]


class BuildWithProbes(Extension):
    def source(self, kernel, source):
        return instrument(source, kernel.outline, kernel.source_lines, BUFFER, (1, 2))[0]

    def finished(self):
        (kernel,) = self.run.kernels
        plans = (
            instrument(kernel.source, kernel.outline, kernel.source_lines, BUFFER, (), coarse)
            for coarse in (False, True)
        )
        self.run.context.emit(Planned(*(probes for _, probes in plans)))
