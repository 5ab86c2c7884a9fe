"""A program under a debugger."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

Format = Literal["hex", "uint32", "int32", "fp32", "bf16", "fp16"]
FORMATS: tuple[Format, ...] = get_args(Format)

Motion = Literal["continue", "over", "into", "out", "instruction"]
Status = Literal["ready", "running", "stopped", "exited", "ended"]
"""`exited` is the program's end, `ended` the debugger's."""


@dataclass(frozen=True)
class DebugRequest:
    """Start `command`, or attach to `pid`."""

    command: tuple[str, ...] = ()
    pid: int | None = None
    host: str | None = None
    debugger: str | None = None
    """A tool's name. By default the first that the host has, a GPU's before the CPU's."""
    breakpoints: tuple[str, ...] = ()
    """With none, a started program stops at its first kernel if the debugger can tell where that is."""
    folder: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    args: tuple[str, ...] | None = None
    """For the debugger itself. By default the config's, as are `startup_commands`."""
    startup_commands: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Watch:
    expression: str
    format: Format | None = None
    """By default the one that suits the value's type."""


@dataclass(frozen=True)
class Value:
    """The bits of each lane or array element. One entry stands for all lanes; `None` is an unknown one."""

    bits: tuple[int | None, ...] = ()
    size: int = 4
    """Bytes in each."""
    natural: Format = "hex"
    per_lane: bool = False
    text: str = ""
    """In place of `bits`, for a value that is not made of numbers."""


@dataclass(frozen=True)
class Reading:
    name: str
    value: Value
    changed: frozenset[int] = frozenset()
    """The entries that differ from this wave's last stop. A changed text is entry 0."""


@dataclass(frozen=True)
class WatchResult:
    readings: tuple[Reading, ...] = ()
    """One for each register of a range."""
    error: str = ""


@dataclass(frozen=True)
class Wave:
    """What steps as one: a wave, a warp, or a thread of the host."""

    id: str
    label: str
    detail: str = ""
    lanes: tuple[int, ...] = ()
    """Those that exist. Known only for the current wave."""
    active: frozenset[int] | None = None
    level: int = 0
    """Of the frame that expressions are read in; 0 is the innermost."""


@dataclass(frozen=True)
class Frame:
    function: str
    address: int | None = None
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Breakpoint:
    number: str
    location: str
    places: tuple[Frame, ...] = ()
    """Empty while pending: a kernel's code is loaded only at run time."""
    hits: int = 0
    is_lasting: bool = True
    """It would mean the same in another run, which an address or a temporary one would not."""


@dataclass(frozen=True)
class DebugState:
    status: Status
    reason: str = ""
    wave: Wave | None = None
    stack: tuple[Frame, ...] = ()
    instructions: tuple[tuple[int, str], ...] = ()
    """Addresses and text, around that of `frame`."""
    breakpoints: tuple[Breakpoint, ...] = ()
    watches: Mapping[str, WatchResult] = field(default_factory=dict)
    """By expression."""

    @property
    def level(self) -> int:
        return min(self.wave.level, len(self.stack) - 1) if self.wave and self.stack else 0

    @property
    def frame(self) -> Frame | None:
        """The chosen one, whose code and variables show."""
        return self.stack[self.level] if self.stack else None
