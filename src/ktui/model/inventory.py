"""What a host has, and what it can therefore do."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ktui.model.device import Device
from ktui.model.tools import Tool

ABILITIES = ("lower", "build", "run", "profile", "trace", "debug")


@dataclass(frozen=True)
class PackageSpec:
    name: str
    """As it is imported."""
    use: str
    install: str


@dataclass(frozen=True)
class EntryPoint:
    """One of a language's means of debugging or analysis, and where a host's copy defines it."""

    name: str
    """As a user writes it."""
    topic: str
    use: str
    symbol: str
    """The dotted name that leads to its definition."""
    project: str
    """The language's title, or that of the fork which alone has it."""
    file: str | None = None
    line: int | None = None

    @property
    def package(self) -> str:
        return self.symbol.partition(".")[0]

    @property
    def found(self) -> bool:
        return self.file is not None


@dataclass(frozen=True)
class Obstacle:
    text: str
    blocks: bool = True
    """If not, it is only a caution."""


@dataclass(frozen=True)
class Ability:
    vendor: str
    name: str
    """One of `ABILITIES`."""
    blockers: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    """What may get in its way without ruling it out."""

    @property
    def available(self) -> bool:
        return not self.blockers


@dataclass(frozen=True)
class HostInventory:
    """Until `complete`, some tools are still `searching` and the other parts may be short."""

    host: str
    tools: tuple[Tool, ...] = ()
    entry_points: tuple[EntryPoint, ...] = ()
    abilities: tuple[Ability, ...] = ()
    devices: tuple[Device, ...] = ()
    device_problems: Mapping[str, str] = field(default_factory=dict)
    """Why a vendor's devices could not be read, by its name."""
    language_obstacles: Mapping[str, tuple[Obstacle, ...]] = field(default_factory=dict)
    """What keeps the host from lowering kernels in any language, by the vendor's name."""
    complete: bool = False

    def tool(self, name: str) -> Tool:
        return next(tool for tool in self.tools if tool.name == name)
