"""What the Tools pane lists of a language, and whether a host can use it."""

from typing import ClassVar

from ktui.languages.features.feature import LanguageFeature
from ktui.model.inventory import EntryPoint, HostInventory, Obstacle, PackageSpec
from ktui.vendors.features.inventory import needs


class LanguageInventory(LanguageFeature):
    module = "inventory"

    entry_points: ClassVar[tuple[EntryPoint, ...]] = ()

    @property
    def package(self) -> PackageSpec:
        name = self.language.modules[0]
        install = f"Run `pip install {name}`, or name another interpreter with --python."
        return PackageSpec(name, "Compiles the kernels", install)

    def obstacles(self, found: HostInventory, vendor: str) -> list[Obstacle]:
        """Returns what keeps the host from lowering this language's kernels for a vendor's targets."""
        return needs(found, self.package.name, "torch")
