"""Whether a host's Triton can be used."""

from ktui.languages.features.inventory import LanguageInventory
from ktui.languages.triton.onhost.versions import TESTED_VERSIONS, is_tested
from ktui.model.inventory import HostInventory, Obstacle

_VENDORS = ("nvidia", "amd")


class TritonInventory(LanguageInventory):
    def obstacles(self, found: HostInventory, vendor: str) -> list[Obstacle]:
        if vendor not in _VENDORS:
            return [Obstacle("Triton builds only for NVIDIA and AMD.")]
        obstacles = super().obstacles(found, vendor)
        if (version := found.tool("triton").version) and not is_tested(version):
            obstacles.append(
                Obstacle(f"Triton is {version}; ktui is tested with {TESTED_VERSIONS}.", blocks=False)
            )
        return obstacles


FEATURE = TritonInventory
