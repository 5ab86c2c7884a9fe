"""The conversation between ktui and the two kinds of process that a sweep has on a host.

Each starts by asking `WhichKernel`. A builder then sends `KernelDescribed`, and asks `NextBuild` whenever
it has a core free. A runner sends `Ready`, and asks `NextRun` after each `Ran`.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from ktui.model.kernel import Check, Failure, LaunchGroup, Resources, TileBuffer, Timing
from ktui.model.request import ExtensionSpec
from ktui.model.tuning import Mode
from ktui.model.wire import Event, Message, Question


class SweepEvent(Event):
    """It is part of that conversation."""


@dataclass(frozen=True)
class WhichKernel(Question[int], SweepEvent):
    """The script has ended. The answer is the index of the kernel to sweep."""


@dataclass(frozen=True)
class BuilderSpec(ExtensionSpec):
    factory = "ktui.worker.run.tuning.builder:Builder"

    jobs: int | None
    seconds: float
    """The limit for one config's build."""


@dataclass(frozen=True)
class KernelDescribed(Question[Mode], SweepEvent):
    size_arguments: dict[str, list[str]]
    """The jit arguments that set the shapes of tensors, each with the names of those tensors."""
    is_eager: bool
    compiler: str


@dataclass(frozen=True)
class BuildOrder:
    number: int
    config: dict[str, Any]
    stored: str
    """The `generated` digest of a trial that the store has for this config, if it has one."""


@dataclass(frozen=True)
class NextBuild(Question[BuildOrder | None], SweepEvent):
    is_idle: bool
    """Nothing is being built, so the answer may wait for work. An answer of `None` then ends the builder."""


@dataclass(frozen=True)
class ConfigBuilt(SweepEvent):
    """As much as was learnt of a config before its build ended, failed or was killed."""

    number: int
    program: str = ""
    """A digest of the kernel before any pass or, for a program, the kernel's symbol."""
    generated: str = ""
    """A digest of what the device's compiler is given."""
    is_reused: bool = False
    """`generated` equals the stored digest, so nothing was built."""
    buffers: tuple[TileBuffer, ...] = ()
    resources: Resources | None = None
    library: str | None = None
    """The file from which a runner on the same host can load it."""
    prints: bool = False
    error: Failure | None = None
    fits: bool = True
    timed_out: bool = False


@dataclass(frozen=True)
class RunnerSpec(ExtensionSpec):
    factory = "ktui.worker.run.tuning.runner:Runner"


@dataclass(frozen=True)
class Ready(SweepEvent):
    """The script's own launch is recorded, unless `not_run` says why it is not. Then the runner ends."""

    not_run: str = ""
    has_reference: bool = False
    shapes: dict[str, list[int]] = field(default_factory=dict)
    scratch: tuple[str, ...] = ()
    """The tensors that the kernel writes and no check looks at."""
    seconds: float = 0.0
    """What one launch takes, or one run of a program."""
    method: str = ""
    """How it would time a config, if there is more than one way."""


@dataclass(frozen=True)
class RunOrder(Message):
    config: dict[str, Any]
    library: str | None = None
    """Without one, the runner builds the config itself."""
    program: str = ""
    is_timed: bool = False


@dataclass(frozen=True)
class RetimeOrder(Message):
    leaders: tuple[RunOrder, ...]


@dataclass(frozen=True)
class NextRun(Question[RunOrder | RetimeOrder | None], SweepEvent):
    """An answer of `None` ends the runner."""


@dataclass(frozen=True)
class Launching(SweepEvent):
    growth: float
    """How many times the baseline's work the launch may be."""


@dataclass(frozen=True)
class OutputResult:
    name: str
    against: Literal["reference", "baseline"] | None
    is_wrong: bool = False


@dataclass(frozen=True)
class ConfigCheck:
    outputs: tuple[OutputResult, ...] = ()
    mismatches: int = 0
    elements: int = 0
    not_finite: int = 0
    max_abs_error: float = 0.0
    rtol: float | None = None
    atol: float | None = None

    @property
    def is_wrong(self) -> bool:
        return any(output.is_wrong for output in self.outputs)


@dataclass(frozen=True)
class Ran(SweepEvent):
    """The outcome of an order: its `check`, its `rounds`, or else `not_run` or `fault`."""

    check: ConfigCheck | None = None
    on_generated_inputs: bool = False
    timing: Timing | None = None
    rounds: tuple[tuple[Timing, ...], ...] = ()
    """The times of each leader."""
    not_run: str = ""
    fault: str = ""
    device_lost: bool = False
    verdict: Check | None = None
    """A program has this in place of `check`, and has `launches`."""
    launches: tuple[LaunchGroup, ...] = ()
