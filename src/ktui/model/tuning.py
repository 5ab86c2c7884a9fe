"""Sweeps over a kernel's arguments. The tuning store keeps these records, so add fields with defaults."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ktui.model.evidence import Evidence
from ktui.model.kernel import Check, Resources, TileBuffer, Timing

Config = Mapping[str, Any]
Status = Literal[
    "queued", "compiling", "waiting", "running",
    "ok", "compiled", "too-large", "compile-error", "wrong", "crash", "timeout",
]  # fmt: skip
PENDING: tuple[Status, ...] = ("queued", "compiling", "waiting", "running")
FAILED: tuple[Status, ...] = ("too-large", "compile-error", "wrong", "crash", "timeout")

Mode = Literal["compiled", "cpu-preview", "measured"]
StepName = Literal["baseline", "check", "pipeline", "autotune", "profile", "freeze"]
STEPS: tuple[StepName, ...] = ("baseline", "check", "pipeline", "autotune", "profile", "freeze")


def canonical(value: object) -> str:
    """Equal for equal configs, whatever their order. It tells 1 from 1.0 and from True."""
    return json.dumps(value, sort_keys=True, default=repr)


def digest(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:32]


def format_config(config: Config) -> str:
    return " ".join(f"{name}={value}" for name, value in config.items())


@dataclass(frozen=True)
class Study:
    """What trials must share to be compared, and to be reused."""

    script: str
    kernel: str
    sources: Mapping[str, str]
    """Digests of the script and its local modules, by path."""
    target: str
    mode: Mode
    device: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    script_args: tuple[str, ...] = ()
    call: str | None = None
    reference: str | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    """The type and shape of each tensor."""
    shape: Mapping[str, Any] = field(default_factory=dict)
    """The jit arguments that set the tensors' sizes, and the shapes of tensors that set their own."""

    @property
    def key(self) -> str:
        """Stores hold it, so it names its parts: a new field must not change it."""
        source = [self.script, self.kernel, self.sources, self.script_args, self.call, self.reference]
        return digest([*source, self.inputs, self.shape, self.target, self.mode, self.device, self.versions])


@dataclass(frozen=True)
class Trial:
    config: Config
    """The arguments that the sweep varies."""
    arguments: Config = field(default_factory=dict)
    """Every non-tensor argument, `config` included."""
    status: Status = "queued"
    evidence: Evidence = "compiled"
    resources: Resources = field(default_factory=Resources)
    buffers: tuple[TileBuffer, ...] = ()
    occupancy: float | None = None
    occupancy_limit: str = ""
    check: Check = field(default_factory=Check)
    timing: Timing | None = None
    retiming: Timing | None = None
    """From the interleaved rounds among the leaders. Its spread is the noise of its median."""
    cause: str = ""
    line: int | None = None
    place: str = ""
    """The host and device that ran it."""
    counters: Mapping[str, float] = field(default_factory=dict)
    finished_at: str = ""
    resumed: bool = False
    fingerprint: str = ""
    """A digest of the generated kernel and its flags. A stored trial is reused only if it is the same."""

    @cached_property
    def key(self) -> str:
        return canonical(self.arguments)

    @property
    def median_ms(self) -> float | None:
        timing = self.retiming or self.timing
        return timing.median_ms if timing else None


@dataclass(frozen=True)
class Sweep:
    study: Study
    baseline: Trial
    """The kernel as the script builds it. It is also among `trials` if the space holds it."""
    trials: tuple[Trial, ...]
    memory_limits: Mapping[str, int] = field(default_factory=dict)
    duplicates: int = 0
    notes: tuple[str, ...] = ()
    is_autotuned: bool = False
    """The script leaves the choice to a tuner, so its baseline is only the first config that builds."""

    @property
    def rows(self) -> tuple[Trial, ...]:
        """Every trial once, the baseline first."""
        return (self.baseline, *(trial for trial in self.trials if trial.key != self.baseline.key))


@dataclass(frozen=True)
class FailureGroup:
    status: Status
    cause: str
    trials: tuple[Trial, ...]


@dataclass(frozen=True)
class Step:
    passed: bool
    detail: str
