"""Builds cubins with NVRTC, kept warm in a process of its own, or else with nvcc."""

import re
import threading
import weakref
from typing import Any

from ktui.analysis.kernel.tile_paths import PathRule
from ktui.hosts.host import Host
from ktui.hosts.job import Runtime
from ktui.model.target import Target
from ktui.model.task import Task
from ktui.vendors.features.toolchain import Dialect, Toolchain

_SERVER = "ktui.vendors.nvidia.onhost.nvrtc_server:serve"
_servers: "weakref.WeakKeyDictionary[Host, dict[tuple[str, str], str]]" = weakref.WeakKeyDictionary()
_starting = threading.Lock()


class CudaToolchain(Toolchain):
    backend = "ktui.vendors.nvidia.onhost.backend:CudaBackend"
    block_threads = 1024
    block_registers = 2**16
    grid_blocks = (2**31 - 1, 2**16 - 1, 2**16 - 1)
    path_rules = (
        PathRule("gemm", r"tcgen05_mma", "tcgen05"),
        PathRule("gemm", r"wgmma_(?:sp_)?[rs]s", "wgmma"),
        PathRule("gemm", r"ptx_mma", "mma"),
        PathRule("gemm", r"\] = .* \* ", "FMA"),
        PathRule("copy", r"tma_load|tma_store", "TMA"),
        PathRule("copy", r"cp_async", "cp.async"),
        PathRule("copy", r"ldmatrix", "ldmatrix"),
        PathRule("copy", r"stmatrix", "stmatrix"),
        PathRule("copy", r"tcgen05_(?:ld|st)", "tcgen05"),
        PathRule("im2col", r"tma_load", "TMA"),
        PathRule("atomic", r"tma_store", "TMA"),
        PathRule("reduce", r"AllReduce", "shuffles"),
    )
    dialects = (
        Dialect(r"tcgen05|shared\.tmem", "tensor memory and tcgen05", ("sm_100a", "sm_103a")),
        Dialect(r"mma_gemm_blockscaled|gemm_blockscaled|mma_block_scale", "block-scaled MMA", ("sm_120a",)),
        Dialect(r"wgmma", "wgmma", ("sm_90a", "sm_90")),
    )

    def backend_options(self, host: Host, python: str, task: Task) -> dict[str, Any]:
        """The scratch folder is new with each link, and so is the server."""
        folder = host.scratch(task)
        with _starting:
            sockets = _servers.setdefault(host, {})
            if (folder, python) not in sockets:
                sockets[folder, python] = f"{folder}/nvrtc-{len(sockets)}"
                host.start(_SERVER, {"folder": sockets[folder, python]}, runtime=Runtime(python))
            return {"nvrtc_folder": sockets[folder, python]}

    def device_properties(self, target: Target) -> dict[str, Any]:
        major, minor = divmod(int(re.sub(r"\D", "", target.name)), 10)
        return {**super().device_properties(target), "major": major, "minor": minor}


FEATURE = CudaToolchain
