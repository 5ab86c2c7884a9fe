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
    """One of TileLang's means of debugging or analysis, and where a host's copy defines it."""

    name: str
    """As a user writes it."""
    topic: str
    use: str
    symbol: str
    """The dotted name that leads to its definition."""
    project: str = "TileLang"
    file: str | None = None
    line: int | None = None

    @property
    def found(self) -> bool:
        return self.file is not None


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
    complete: bool = False

    def tool(self, name: str) -> Tool:
        return next(tool for tool in self.tools if tool.name == name)


def entry_points(topic: str, uses: Mapping[str, str], project: str = "TileLang") -> tuple[EntryPoint, ...]:
    """Spells out a table of names and uses.

    `T.` is `tilelang.language`, `PassConfigKey.` that enum, and a name in capitals an environment variable.
    """

    def symbol(name: str) -> str:
        if name.isupper():
            return f"tilelang.env.Environment.{name}"
        if name.startswith("T."):
            return f"tilelang.language.{name[2:]}"
        return name if name.startswith("tilelang.") else f"tilelang.{name}"

    return tuple(EntryPoint(name, topic, use, symbol(name), project) for name, use in uses.items())
