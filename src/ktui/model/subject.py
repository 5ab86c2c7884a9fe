"""The ways in which a file is run, and what comes of each test in it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Outcome = Literal["failed", "passed", "unchecked", "skipped", "xfailed", "waiting"]
"""A test is `unchecked` if it saw a stubbed value or was stopped, and `waiting` until it has run."""

TEST_SEPARATOR = "::"
MODULE_PREFIX = "-m "

_OUTCOMES: tuple[Outcome, ...] = ("failed", "passed", "unchecked", "skipped", "xfailed", "waiting")


@dataclass(frozen=True)
class Entry:
    """How a file is started. With neither field, the file's own text decides."""

    tests: tuple[str, ...] | None = None
    """What follows `FILE::` in each pytest id. An empty tuple stands for every test of the file."""
    module: str | None = None
    """The dotted name that it has under `python -m`."""

    def command(self, path: str) -> list[str]:
        """Returns the arguments of a `python` that runs the same thing."""
        if self.tests is not None:
            return ["-m", "pytest", *self.test_ids(path)]
        return ["-m", self.module] if self.module else [path]

    def test_ids(self, path: str) -> list[str]:
        return [f"{path}{TEST_SEPARATOR}{test}" for test in self.tests or ()] or [path]

    def label(self, file: str) -> str:
        if self.module:
            return MODULE_PREFIX + self.module
        first, *others = self.test_ids(file)
        return f"{first} and {len(others)} more" if others else first


@dataclass(frozen=True)
class Case:
    """One test, with one set of parameters."""

    id: str
    """What follows `FILE::` in its pytest id."""
    outcome: Outcome = "waiting"
    reason: str = ""
    """Why it did not pass."""
    file: str | None = None
    line: int | None = None
    """Where it failed, or else where it is defined."""
    kernels: tuple[int, ...] = ()
    """The indices of the kernels that it built or launched."""


def count_outcomes(cases: Sequence[Case]) -> dict[Outcome, int]:
    """Returns the outcomes that occur, the most urgent first."""
    counts = Counter(case.outcome for case in cases)
    return {outcome: counts[outcome] for outcome in _OUTCOMES if counts[outcome]}
