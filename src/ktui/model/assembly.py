"""An assembly source: its symbols, how it is launched, and what is wrong with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Dimensions = tuple[int, int, int]
Severity = Literal["critical", "warning", "info"]
Verdict = Literal["checked", "review", "incomplete"]


@dataclass(frozen=True)
class SourceOptions:
    """How to read and check a file. What is left out comes from the file itself."""

    target: str | None = None
    include_folders: tuple[str, ...] = ()
    defines: Mapping[str, int] = field(default_factory=dict)
    entry_mode: int = 0
    """The dependency mode that a wave starts in."""
    strict: bool = False
    """Asks for every wait that the newest compilers would put in."""
    assembles_at_once: bool = False
    """It is going to be checked, so the assembler may start while the file is still being read."""


@dataclass(frozen=True)
class LaunchOptions:
    """How to run a kernel's address arithmetic. What is left out comes from the source."""

    workgroup_size: Dimensions | None = None
    grid: Dimensions | None = None
    """In workgroups."""
    arguments: Mapping[str, int] = field(default_factory=dict)
    iteration: int = 0
    """Of an access in a loop: how often a wave has run it before."""
    workgroup: Dimensions = (0, 0, 0)
    dynamic_bytes: int | None = None
    """The LDS that the launch adds."""


@dataclass(frozen=True)
class Symbol:
    name: str
    kind: Literal["kernel", "label", "macro", "constant"]
    file: str
    line: int
    value: int | None = None
    """Of a constant, as this definition set it."""


@dataclass(frozen=True)
class Mention:
    """A line that names a symbol or touches a register."""

    file: str
    line: int
    role: str
    text: str


@dataclass(frozen=True)
class Word:
    """A part of a line that the cursor can rest on."""

    start: int
    end: int
    text: str
    kind: Literal["instruction", "register", "symbol", "file"]


@dataclass(frozen=True)
class Problem:
    id: str
    severity: Severity
    title: str
    action: str
    line: int
    """Of the consumer. Within a macro or an included file, the line that brought it in."""
    instruction: str = ""
    producer_line: int | None = None
    producer: str | None = None
    register: str | None = None
    wait: str | None = None
    """The instruction that would cover it."""
    kernel: str | None = None
    assumed: bool = False
    """The rule has no public source or measurement behind it."""
    written_at: str | None = None
    """`FILE:LINE` of the consumer's own text, if that is in a macro or an included file."""


@dataclass(frozen=True)
class Rule:
    """One kind of check, and whether it was made."""

    name: str
    ran: bool
    reason: str = ""
    """Why it did not run, or what it left out. It is empty for a rule that does not apply to the target."""


@dataclass(frozen=True)
class CheckReport:
    target: str
    findings: tuple[Problem, ...]
    """Gravest first."""
    gaps: tuple[Problem, ...]
    """Why a part of the file could not be checked."""
    notes: tuple[str, ...]
    instructions: int
    rules: tuple[Rule, ...]

    @property
    def hazards(self) -> tuple[Problem, ...]:
        return tuple(finding for finding in self.findings if finding.severity != "info")

    @property
    def status(self) -> Verdict:
        return "review" if self.hazards else "incomplete" if self.gaps else "checked"
