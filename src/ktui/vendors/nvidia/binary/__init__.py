"""Cubins, and the fatbins that carry them."""

from ktui.formats.blob import Blob
from ktui.formats.elf import Elf
from ktui.model.task import Task
from ktui.vendors.features.binary import Binaries, CodeObject, Container
from ktui.vendors.nvidia.binary.fatbins import unpack_fatbins, unpack_ptx

_EM_CUDA = 190


class NvidiaBinaries(Binaries):
    def read(self, elf: Elf) -> CodeObject | None:
        if elf.header["machine"] != _EM_CUDA:
            return None
        from ktui.vendors.nvidia.binary.cubin import Cubin

        return Cubin(elf)

    def unpack(self, blob: Blob, elf: Elf | None, task: Task) -> Container | None:
        return unpack_fatbins(blob, elf, task) or unpack_ptx(blob)


FEATURE = NvidiaBinaries
