"""The figures of a sweep's table, for the pane and the command alike."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ktui.analysis.tuning.ranking import speedup
from ktui.model.tuning import Config, Sweep, Trial, format_config


@dataclass(frozen=True)
class Figure:
    title: str
    value: Callable[[Trial], float | None]
    style: str
    """A format specification."""
    limit: float | None = None
    """A larger value is a fault."""

    def text(self, trial: Trial) -> str:
        value = self.value(trial)
        return "-" if value is None else format(value, self.style)


def figures(sweep: Sweep) -> list[Figure]:
    """Those that some trial has, the most telling first."""
    counters = dict.fromkeys(name for trial in sweep.rows for name in trial.counters)
    offered = [
        Figure("ms", lambda trial: trial.median_ms, "#.4g"),
        Figure("×base", lambda trial: speedup(trial, sweep.baseline), ".2f"),
        *(Figure(counter_title(name), partial(_counter, name), ",.4g") for name in counters),
        *(
            Figure(f"{_SHORT.get(memory, memory)} KiB", partial(_kibibytes, memory), ".4g", limit / 1024)
            for memory, limit in sweep.memory_limits.items()
        ),
        Figure("regs", lambda trial: trial.resources.registers, "d"),
        Figure("spill B", lambda trial: trial.resources.spill_bytes, "d", 0),
        Figure("occ", lambda trial: trial.occupancy, ".0%"),
        Figure("TFLOP/s", _teraflops, ".3g"),
        Figure("error", lambda trial: trial.check.max_abs_error, ".1e"),
    ]
    return [figure for figure in offered if any(figure.value(trial) is not None for trial in sweep.rows)]


def status_text(trial: Trial) -> str:
    return "instrumented" if trial.status == "ok" and trial.evidence == "instrumented" else trial.status


def setting(sweep: Sweep) -> str:
    """What the figures are of, and where they came from."""
    study = sweep.study
    return " · ".join(
        filter(None, (study.kernel, shape_text(study.shape), study.device or study.target, study.mode))
    )


_SHORT = {"shared": "smem", "shared_ratio": "smem ×ideal", "achieved_occupancy_percent": "real occ %"}


def shape_text(shape: Config) -> str:
    return format_config(
        {name: "×".join(map(str, size)) if isinstance(size, list) else size for name, size in shape.items()}
    )


def counter_title(name: str) -> str:
    return _SHORT.get(name) or name.replace("_percent", " %")


def _counter(name: str, trial: Trial) -> float | None:
    return trial.counters.get(name)


def _kibibytes(memory: str, trial: Trial) -> float | None:
    resources = trial.resources
    return None if resources.shared_bytes is None else resources.memory_bytes.get(memory, 0) / 1024


def _teraflops(trial: Trial) -> float | None:
    flops = trial.timing.flops if trial.timing else None
    return flops / trial.median_ms / 1e9 if flops and trial.median_ms else None
