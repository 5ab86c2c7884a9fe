"""Every setting, with its default."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ktui.model.location import LOCAL


@dataclass(frozen=True)
class RunSettings:
    time_limit_seconds: float = 120.0
    """For the script's own code. Compiling does not count."""
    launch_limit: int = 1000
    idle_seconds: float = 180.0
    """After this long without a run, the device's context is freed."""


@dataclass(frozen=True)
class DebugSettings:
    args: tuple[str, ...] = ()
    startup_commands: tuple[str, ...] = ()
    timeout_seconds: float = 10.0


@dataclass(frozen=True)
class Config:
    version: int = 1
    theme: str = "dark"
    host: str = LOCAL
    python: str | None = None
    device: str | None = None
    target: str | None = None
    tools: Mapping[str, str] = field(default_factory=dict)
    """Paths by tool name."""
    keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Keys by action id."""
    run: RunSettings = RunSettings()
    debug: DebugSettings = DebugSettings()
