"""AMDGPU code objects, and the offload bundles that carry them."""

from collections.abc import Mapping, Sequence

from ktui.formats.blob import Blob
from ktui.formats.elf import Elf
from ktui.hosts.host import Host
from ktui.model.binary import Assembled, Export
from ktui.model.task import Task
from ktui.vendors.amd.binary.bundles import unpack_bundles
from ktui.vendors.amd.binary.code_object import EM_AMDGPU, AmdCodeObject
from ktui.vendors.features.binary import Binaries, CodeObject, Container


class _ExportableCodeObject(AmdCodeObject):
    """An export reads back the objects that it assembles, so it is built on top of the reader."""

    def export(self, host: Host, exact: bool, task: Task) -> Export:
        from ktui.vendors.amd.binary.round_trip import export

        return export(self, host, exact, task)


class AmdBinaries(Binaries):
    def read(self, elf: Elf) -> CodeObject | None:
        return _ExportableCodeObject(elf) if elf.header["machine"] == EM_AMDGPU else None

    def unpack(self, blob: Blob, elf: Elf | None, task: Task) -> Container | None:
        return unpack_bundles(blob, elf, task)

    def assembly_target(self, source: str) -> str | None:
        from ktui.vendors.amd.llvm.assembler import source_target

        return source_target(source)

    def assemble(
        self,
        host: Host,
        source: str,
        path: str,
        target: str,
        include_folders: Sequence[str],
        task: Task,
        defines: Mapping[str, int] | None = None,
    ) -> Assembled | None:
        from ktui.vendors.amd.llvm.assembler import assemble

        if not target.startswith("gfx"):
            return None
        return assemble(
            host,
            source,
            path=path,
            target=target,
            include_folders=include_folders,
            defines=defines,
            task=task,
        )


FEATURE = AmdBinaries
