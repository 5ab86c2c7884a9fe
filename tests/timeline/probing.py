"""Builds a script's kernels with probes where there is no GPU to run them."""

import dataclasses

from ktui.vendors.nvidia.onhost.probes import instrument
from ktui.worker.tilelang.extension import Extension


class BuildWithProbes(Extension):
    def source(self, kernel, source):
        coarse = instrument(source, kernel.tiles, kernel.source_lines, 0x7F00_0000_0000, (1, 2), coarse=True)[
            1
        ]
        probed, probes = instrument(source, kernel.tiles, kernel.source_lines, 0x7F00_0000_0000)
        kernel.extras |= {
            "probed": probed,
            "probes": list(map(dataclasses.asdict, probes)),
            "coarse": len(coarse),
        }
        return probed
