"""What a host can do with no accelerator."""

from collections.abc import Iterable, Mapping

from ktui.hosts.host import Host
from ktui.model.inventory import HostInventory, Obstacle
from ktui.vendors.cpu.tools import COMPILER, GDB
from ktui.vendors.features.inventory import Inventory, needs


class CpuInventory(Inventory):
    tools = (COMPILER, GDB)

    def obstacles(self, host: Host, found: HostInventory) -> Mapping[str, Iterable[Obstacle]]:
        lower = self.needs_language(found)
        build = [*lower, *needs(found, COMPILER.name)]
        maths_only = [Obstacle("The CPU preview checks only a kernel's maths.")]
        return {
            "lower": lower,
            "build": build,
            "run": build,
            "profile": maths_only,
            "trace": maths_only,
            "debug": needs(found, GDB.name),
        }


FEATURE = CpuInventory
