"""What the caller asks of a script run. It travels as a plain record."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ktui.worker.run.fit import LaunchLimits

Mode = Literal["compile", "preview", "device"]


@dataclass(frozen=True)
class TargetSpec:
    name: str
    tilelang: str | dict[str, str]
    backend: str = "ktui.worker.tilelang.backend:Backend"
    backend_options: dict[str, Any] = field(default_factory=dict)
    dialect: str | None = None
    """A pattern in the IR of kernels that only this target takes."""
    device_properties: dict[str, Any] = field(default_factory=dict)
    """What torch tells a script about this target's device when there is none."""
    memories: dict[str, str] = field(default_factory=dict)
    """The memory in `limits` that holds each IR scope."""
    limits: LaunchLimits = field(default_factory=lambda: LaunchLimits(""))

    @property
    def kind(self) -> str:
        return self.tilelang if isinstance(self.tilelang, str) else self.tilelang["kind"]


@dataclass(frozen=True)
class ExtensionSpec:
    factory: str
    """`"module:Class"` of an `Extension`."""
    params: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    path: str
    targets: list[TargetSpec]
    default_target: str
    """In `device` mode, the device's own."""
    scratch: str
    """A folder that lasts as long as the link, for diverted and temporary files and launch stubs."""
    force_target: bool = False
    mode: Mode = "compile"
    args: list[str] = field(default_factory=list)
    cwd: str | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    kernel: str | None = None
    call: str | None = None
    reference: str | None = None
    passes: bool = True
    binaries: bool = True
    timing: bool = True
    drops_wrong_configs: bool = True
    """Whether an autotuner's config that fails the tuner's check gives way to the next one."""
    is_wrapped: bool = False
    """A profiler or a sanitizer wraps the process. It has files of its own to write, and counts launches."""
    time_limit: float | None = None
    launch_limit: int | None = None
    kernel_limit: int | None = None
    environment: dict[str, str] | None = None
    """Set before TileLang is imported, in a fresh process. `None` in a warm one."""
    extensions: list[ExtensionSpec] = field(default_factory=list)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Request":
        targets = [TargetSpec(**one | {"limits": LaunchLimits(**one["limits"])}) for one in record["targets"]]
        extensions = [ExtensionSpec(**extension) for extension in record["extensions"]]
        return cls(**{**record, "targets": targets, "extensions": extensions})

    def target(self, name: str) -> TargetSpec:
        return next(target for target in self.targets if target.name == name)
