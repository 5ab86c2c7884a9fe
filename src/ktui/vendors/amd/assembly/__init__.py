"""AMDGPU assembly: reading, checking and emulating it."""

import re
from collections.abc import Sequence

from ktui.hosts.host import Host
from ktui.model.assembly import SourceOptions
from ktui.model.task import Task
from ktui.vendors.features.assembly import Assembly, Loader, Program

_TELLTALE = re.compile(
    r"^[ \t]*(?:\.amdgcn_target|\.amdhsa_|\.hsa_code_object|s_endpgm|s_waitcnt|s_wait_|s_load_|v_mov_b32)",
    re.MULTILINE,
)


class AmdAssembly(Assembly):
    def recognises(self, head: str) -> bool:
        return bool(_TELLTALE.search(head))

    def read(
        self, text: str, path: str, options: SourceOptions, load: Loader, task: Task, hosts: Sequence[Host]
    ) -> Program:
        # Imported late, because telling a file's kind comes through here.
        from ktui.vendors.amd.assembly.program import AmdProgram

        return AmdProgram(text, path, options, load, task, hosts)


FEATURE = AmdAssembly
