"""Building binaries for a vendor's targets, and the limits of a launch there."""

from dataclasses import replace
from typing import Any, ClassVar

from ktui.hosts.host import Host
from ktui.hosts.tools import configured_path, require_tool
from ktui.model.errors import UnavailableError
from ktui.model.fit import LaunchLimits
from ktui.model.layout import Banks
from ktui.model.request import BackendSpec
from ktui.model.target import Target
from ktui.model.task import Task
from ktui.model.tools import ToolSpec
from ktui.vendors.vendor import Feature


class Toolchain(Feature):
    module = "toolchain"
    description = "compile kernels"

    compiler: ClassVar[ToolSpec | None] = None
    binary_suffix: ClassVar[str] = ".bin"
    torch_device: ClassVar[str] = "cuda"
    block_threads: ClassVar[int | None] = None
    block_registers: ClassVar[int | None] = None
    grid_blocks: ClassVar[tuple[int, ...]] = ()
    """This and the two before it are the most that a launch may ask for. What is left out is not checked."""

    def backend(self, host: Host, python: str, task: Task) -> BackendSpec:
        """Returns how that host builds binaries. A missing compiler is no error: lowering needs none."""
        spec = BackendSpec(self.binary_suffix, self.torch_device)
        if self.compiler is None:
            return replace(spec, missing=f"ktui builds no binary for {self.vendor.title} targets.")
        spec = replace(spec, compiler=self.compiler.name, is_named=bool(configured_path(host, self.compiler)))
        try:
            return replace(spec, program=require_tool(host, self.compiler, task))
        except UnavailableError as error:
            return replace(spec, missing=str(error))

    def device_properties(self, target: Target) -> dict[str, Any]:
        """What torch tells a script about a device of this target when there is none: typical figures."""
        shared = target.memory_limits.get("shared", 227 * 1024)
        return {
            "name": target.description,
            "major": 9,
            "minor": 0,
            "multi_processor_count": 132,
            "total_memory": 80 * 2**30,
            "warp_size": 32,
            "max_threads_per_multi_processor": 2048,
            "regs_per_multiprocessor": 65536,
            "L2_cache_size": 50 * 2**20,
            "shared_memory_per_block": 48 * 1024,
            "shared_memory_per_block_optin": shared,
            "shared_memory_per_multiprocessor": shared + 1024,
        }

    def shared_banks(self, target: Target, kind: str, width: int) -> Banks | None:
        """Returns how shared memory serves a warp's `load`, `store` or `atomic` of `width` bytes a lane."""
        return None

    def sector_bytes(self, target: Target) -> int:
        """Returns the least that a global access fetches."""
        return 32

    def launch_limits(self, target: Target) -> LaunchLimits:
        memories = dict(target.memory_limits)
        return LaunchLimits(target.name, memories, self.block_threads, self.block_registers, self.grid_blocks)
