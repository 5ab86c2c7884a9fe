"""Builds a script's kernels with probes where there is no GPU to run them."""

import dataclasses

from ktui.vendors.nvidia.onhost.probes import instrument
from ktui.worker.tilelang.extension import Extension

BUFFER = 0x7F00_0000_0000


class BuildWithProbes(Extension):
    def source(self, kernel, source):
        return instrument(source, kernel.tiles, kernel.source_lines, BUFFER, (1, 2))[0]

    def finished(self):
        for kernel in self.run.kernels:
            for name, coarse in (("probes", False), ("coarse", True)):
                _, probes = instrument(kernel.source, kernel.tiles, kernel.source_lines, BUFFER, (), coarse)
                kernel.extras[name] = list(map(dataclasses.asdict, probes))
