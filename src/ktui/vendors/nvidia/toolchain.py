"""Builds cubins with NVRTC, kept warm in a process of its own, or else with nvcc."""

import re
import threading
import weakref
from typing import Any

from ktui.hosts.host import Host
from ktui.hosts.job import Runtime
from ktui.model.layout import Banks
from ktui.model.request import BackendSpec
from ktui.model.target import Target
from ktui.model.task import Task
from ktui.vendors.features.toolchain import Toolchain
from ktui.vendors.nvidia.onhost import nvrtc_server
from ktui.vendors.nvidia.onhost.backend import CudaBackendSpec

_servers: "weakref.WeakKeyDictionary[Host, dict[tuple[str, str], str]]" = weakref.WeakKeyDictionary()
_starting = threading.Lock()


class CudaToolchain(Toolchain):
    block_threads = 1024
    block_registers = 2**16
    grid_blocks = (2**31 - 1, 2**16 - 1, 2**16 - 1)

    def backend(self, host: Host, python: str, task: Task) -> BackendSpec:
        """The scratch folder is new with each link, and so is the server."""
        folder = host.scratch(task)
        with _starting:
            sockets = _servers.setdefault(host, {})
            if (folder, python) not in sockets:
                sockets[folder, python] = f"{folder}/nvrtc-{len(sockets)}"
                host.start(nvrtc_server.serve(sockets[folder, python]), runtime=Runtime(python))
            return CudaBackendSpec(".cubin", nvrtc_folder=sockets[folder, python])

    def device_properties(self, target: Target) -> dict[str, Any]:
        major, minor = divmod(int(re.sub(r"\D", "", target.name)), 10)
        return {**super().device_properties(target), "major": major, "minor": minor}

    def shared_banks(self, target: Target, kind: str, width: int) -> Banks:
        """A wavefront serves 128 bytes: a whole warp's words, or a half or a quarter of it."""
        lanes = 128 // max(4, width)
        return Banks(32, tuple(tuple(range(first, first + lanes)) for first in range(0, 32, lanes)))


FEATURE = CudaToolchain
