"""Cubins."""

from ktui.analysis.elf import Elf
from ktui.vendors.features.binary import Binaries, CodeObject

_EM_CUDA = 190


class NvidiaBinaries(Binaries):
    def read(self, elf: Elf) -> CodeObject | None:
        if elf.header["machine"] != _EM_CUDA:
            return None
        from ktui.vendors.nvidia.binary.cubin import Cubin

        return Cubin(elf)


FEATURE = NvidiaBinaries
