"""What warps wait for."""

from collections.abc import Iterator

from ktui.analysis.reports.findings.judging import headroom, worst_line
from ktui.analysis.reports.findings.registry import NotCollectedError, register_analyzer
from ktui.model.finding import Finding
from ktui.model.report import LOW_CONFIDENCE_SAMPLES, Launch, SourceLine, StallKind

_NOTABLE_PERCENT = 10
_ACTIONS: dict[StallKind, str] = {
    "memory": (
        "Issue loads earlier and wider, with several in flight per thread, and keep reused data on chip."
    ),
    "shared": ("Use fewer and wider shared-memory accesses, and keep reused values in registers."),
    "sync": ("Even out the work before each barrier, or use smaller blocks so that others run meanwhile."),
    "math": "One pipe is the queue: spread the work over others, or do less of it.",
    "dependency": "Interleave independent work, by unrolling or with several accumulators.",
    "control": ("Use fewer branches, and unroll less if the code outgrows the instruction cache."),
    "other": "See which lines stall in the source view.",
}
_FOR_SPECIAL_FUNCTIONS = (
    "Shared memory is hardly used, so this waits for special functions, conversions, fp64 or shuffles: use "
    "fewer, or put independent work between each and its use."
)
_IDLE_PIPE_PERCENT = 1


@register_analyzer("stalls", warps_only=True)
def inspect(launch: Launch) -> Iterator[Finding]:
    if not launch.stalls:
        raise NotCollectedError("stall reasons")
    samples = launch.figures.get("samples")
    basis = []
    if samples:
        basis = [
            f"From {samples:,.0f} samples{': low confidence' if samples < LOW_CONFIDENCE_SAMPLES else ''}."
        ]
    for stall in launch.stalls:
        if stall.kind != "none" and stall.percent >= _NOTABLE_PERCENT:
            is_special = stall.kind == "shared" and _special_functions_lead(launch)
            yield Finding(
                "stall",
                "info",
                "stalls",
                f"Warps stall on {stall.reason} {stall.percent:.0f}% of the time",
                _FOR_SPECIAL_FUNCTIONS if is_special else _ACTIONS[stall.kind],
                (*filter(None, [stall.meaning]), *basis),
                _where(launch, stall.reason),
                headroom(launch) * stall.percent / 100,
                remedy="stall/special" if is_special else f"stall/{stall.kind}",
            )


def _special_functions_lead(launch: Launch) -> bool:
    """They share a queue and a scoreboard with shared memory. A trace of stalls alone cannot tell which."""
    shared = launch.figures.get("shared_percent")
    return shared is not None and shared < _IDLE_PIPE_PERCENT


def _where(launch: Launch, reason: str) -> SourceLine | None:
    return worst_line(launch, lambda instruction: instruction.stalls.get(reason, 0))
