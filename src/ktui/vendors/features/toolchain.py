"""Compiling TileLang kernels for a vendor's targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ktui.analysis.kernel.tile_paths import PathRule
from ktui.hosts.host import Host
from ktui.hosts.tools import configured_path, require_tool
from ktui.model.errors import UnavailableError
from ktui.model.target import Target
from ktui.model.task import Task
from ktui.model.tools import ToolSpec
from ktui.vendors.vendor import Feature
from ktui.worker.run.fit import LaunchLimits, memory_of


@dataclass(frozen=True)
class Dialect:
    """Operations that only some targets have."""

    pattern: str
    """Found in the IR of a kernel that uses them."""
    description: str
    targets: tuple[str, ...]
    """The first is chosen for such a kernel when nobody names a target."""
    exclusive: bool = False
    """Whether those targets take no other kernels."""


class Toolchain(Feature):
    module = "toolchain"
    description = "compile kernels"

    backend: ClassVar[str] = "ktui.worker.tilelang.backend:Backend"
    """The class that builds binaries on the host."""
    compiler: ClassVar[ToolSpec | None] = None
    compiler_finder: ClassVar[str] = ""
    """The function with which TileLang looks for it, as `"module:name"`."""
    binary_suffix: ClassVar[str] = ".bin"
    torch_device: ClassVar[str] = "cuda"
    memories: ClassVar[Mapping[str, str]] = {"shared": "shared"}
    """The name in `Target.memory_limits` of each IR scope, by the longest prefix."""
    block_threads: ClassVar[int | None] = None
    block_registers: ClassVar[int | None] = None
    grid_blocks: ClassVar[tuple[int, ...]] = ()
    """With the two before it, the most that a launch may ask for. What is left out is not checked."""
    path_rules: ClassVar[tuple[PathRule, ...]] = ()
    dialects: ClassVar[tuple[Dialect, ...]] = ()

    def backend_options(self, host: Host, python: str, task: Task) -> dict[str, Any]:
        """The arguments of `backend` on this host."""
        options: dict[str, Any] = {"suffix": self.binary_suffix, "torch_device": self.torch_device}
        if self.compiler is None:
            return {**options, "missing": f"ktui builds no binary for {self.vendor.title} targets."}
        options |= {"compiler": self.compiler.name, "finder": self.compiler_finder}
        is_named = bool(configured_path(host, self.compiler))
        try:
            return {**options, "program": require_tool(host, self.compiler, task), "is_named": is_named}
        except UnavailableError as error:
            return {**options, "missing": str(error), "is_named": is_named}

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

    def memory_of(self, scope: str) -> str | None:
        return memory_of(scope, self.memories)

    def launch_limits(self, target: Target) -> LaunchLimits:
        memories = dict(target.memory_limits)
        return LaunchLimits(target.name, memories, self.block_threads, self.block_registers, self.grid_blocks)
