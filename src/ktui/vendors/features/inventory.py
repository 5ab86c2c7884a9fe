"""Which tools a vendor has, and what a host can do with those that it has."""

import importlib.util
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar

from ktui.hosts.host import Host
from ktui.model.inventory import ABILITIES, Ability, HostInventory, Obstacle, PackageSpec
from ktui.model.tools import ToolSpec
from ktui.vendors.vendor import Feature


class Inventory(Feature, ABC):
    module = "inventory"
    description = "list tools"

    tools: ClassVar[tuple[ToolSpec, ...]] = ()
    packages: ClassVar[tuple[PackageSpec, ...]] = ()
    """Those besides torch and the languages."""

    @abstractmethod
    def obstacles(self, host: Host, found: HostInventory) -> Mapping[str, Iterable[Obstacle]]:
        """Returns those of each of `ABILITIES`.

        `found` holds this vendor's tools and devices, and the packages.
        """

    def abilities(self, host: Host, found: HostInventory) -> list[Ability]:
        by_name = self.obstacles(host, found)
        abilities = []
        for name in ABILITIES:
            obstacles = dict.fromkeys(by_name[name])
            blockers = tuple(obstacle.text for obstacle in obstacles if obstacle.blocks)
            cautions = tuple(obstacle.text for obstacle in obstacles if not obstacle.blocks)
            abilities.append(Ability(self.vendor.name, name, blockers, cautions))
        return abilities

    def needs_language(self, found: HostInventory) -> list[Obstacle]:
        return list(found.language_obstacles.get(self.vendor.name, ()))

    def needs_device(self, found: HostInventory) -> list[Obstacle]:
        if any(device.vendor == self.vendor.name for device in found.devices):
            return []
        problem = found.device_problems.get(self.vendor.name, "")
        return [Obstacle(f"No {self.vendor.title} device can be seen. {problem}".strip())]

    def if_offered(self, module: str, obstacles: list[Obstacle], instead: str = "") -> list[Obstacle]:
        """Returns where the adapter lacks that feature, nothing that the host may install would help."""
        if importlib.util.find_spec(f"{self.vendor.package}.{module}"):
            return obstacles
        reason = self.vendor.lacks.get(module, instead)
        return [Obstacle(f"ktui does not capture this for {self.vendor.title}. {reason}".strip())]


def needs(found: HostInventory, *names: str, purpose: str = "") -> list[Obstacle]:
    """With `purpose`, a tool serves only that, so its absence is a caution."""
    obstacles = []
    for tool in map(found.tool, names):
        if not tool.found:
            lead = f"{purpose} needs {tool.name}." if purpose else f"{tool.name} is {tool.status}."
            obstacles.append(Obstacle(f"{lead} {tool.problem or tool.install}", blocks=not purpose))
    return obstacles


def release(version: str | None) -> tuple[int, ...]:
    """Returns the numbers that start a version, for comparing. Empty if it is unknown."""
    match = re.match(r"\d{1,9}(?:\.\d{1,9})*", version or "")
    return tuple(map(int, match[0].split("."))) if match else ()
