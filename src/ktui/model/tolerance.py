"""How much error rounding explains."""

from dataclasses import dataclass
from typing import Literal

ToleranceGrade = Literal["sound", "too-tight", "too-loose"]


@dataclass(frozen=True)
class Reduction:
    """The arithmetic behind one output element. A kernel that adds nothing up has length 1."""

    dtype: str
    accum: str
    length: int = 1
    ragged: bool = False
    """The length is no multiple of the step that the kernel takes along it."""


@dataclass(frozen=True)
class Budget:
    """Errors as fractions of the result's root mean square, each one standard deviation."""

    inputs: float
    accumulation: float
    limit: float
    """What no element should pass, before the result is rounded to the output's type."""


@dataclass(frozen=True)
class Distribution:
    """Absolute errors against fp64."""

    samples: int
    median: float
    p90: float
    p99: float
    worst: float
    histogram: tuple[tuple[float, int], ...]
    """Upper bounds, each with the number of errors between it and the one before."""
    overflows: int = 0


@dataclass(frozen=True)
class ToleranceReport:
    """For a dot product of standard normal inputs."""

    reduction: Reduction
    epsilon: float
    accum_epsilon: float
    budget: Budget
    measured: Distribution

    @property
    def scale(self) -> float:
        return float(self.reduction.length**0.5)

    @property
    def absolute_budget(self) -> float:
        return self.budget.limit * self.scale


@dataclass(frozen=True)
class Verdict:
    cause: Literal["none", "rounding", "bug"]
    cause_text: str
    tolerance: ToleranceGrade
    tolerance_text: str
