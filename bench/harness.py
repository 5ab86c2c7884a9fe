"""What the benchmarks share."""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from tests.support.terminal import Terminal

_TRIVIAL_APP = (
    "from textual.app import App\nfrom textual.widgets import Static\n"
    "class Trivial(App):\n    def compose(self): yield Static('trivial-app')\nTrivial().run()"
)


@dataclass(frozen=True)
class Result:
    """`faster`: baseline / ours must reach `target`. `within`: ours / baseline must stay below it."""

    name: str
    ours: float
    baseline_name: str
    baseline: float
    kind: Literal["faster", "within"]
    target: float
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.baseline / self.ours if self.kind == "faster" else self.ours / self.baseline

    @property
    def met(self) -> bool:
        return self.ratio >= self.target if self.kind == "faster" else self.ratio <= self.target


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


def seconds(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def median_seconds(function: Callable[[], object], repeats: int = 5) -> float:
    return statistics.median(seconds(function) for _ in range(repeats))


def seconds_until_shown(argv: Sequence[object], text: str, repeats: int = 5) -> float:
    """From launch in tmux until `text` is on screen."""

    def once() -> float:
        started = time.perf_counter()
        with Terminal(argv, (160, 45)) as terminal:
            terminal.wait_for(text, interval=0.01)
            return time.perf_counter() - started

    return statistics.median(once() for _ in range(repeats))


def against_a_trivial_app(name: str, argv: Sequence[object], text: str, target: float) -> Result:
    """The two are launched in turns, since the machine's speed drifts."""
    launches = ((argv, text), ([sys.executable, "-c", _TRIVIAL_APP], "trivial-app"))
    turns = [[seconds_until_shown(*launch, repeats=1) for launch in launches] for _ in range(15)]
    ours, trivial = map(statistics.median, zip(*turns, strict=True))
    return Result(name, ours, "a trivial Textual app", trivial, "within", target)
