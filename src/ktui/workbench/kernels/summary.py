"""A kernel in a few lines, for the pane and the commands alike."""

import posixpath
from collections.abc import Mapping

from ktui.model.kernel import Build, Failure, Kernel, Timing
from ktui.model.text import Span, bar, format_bytes, format_seconds, plural
from ktui.vendors import all_targets

_GAP: Span = ("  ", "")


def memory_limits(kernel: Kernel) -> Mapping[str, int]:
    return next((target.memory_limits for target in all_targets() if target.name == kernel.target), {})


def signature(kernel: Kernel) -> str:
    return f"{kernel.name}({', '.join(f'{name}={value}' for name, value in kernel.arguments.items())})"


def failure_line(failure: Failure) -> list[Span]:
    where = [f"{posixpath.basename(failure.file)}:{failure.line}"] if failure.file and failure.line else []
    where = where if failure.line_is_exact else [f"near {place}" for place in where]
    where += [f"pass {failure.pass_name}"] if failure.pass_name else []
    return [(f"✗ {', '.join(where)}: " if where else "✗ ", "error bold"), (failure.message, "error")]


def verdict_line(kernel: Kernel, previous: Kernel | None = None) -> list[Span]:
    """For a kernel of a build that ran."""
    check = kernel.check
    if kernel.not_run:
        return [("– not run  ", "warning"), (kernel.not_run, "")]
    error = "" if check.max_abs_error is None else f"max error {check.max_abs_error:.2g}"
    if check.status == "pass":
        spans = [("✓ matches", "good bold"), _GAP, (error, "muted")]
    elif check.status == "fail":
        wrong = check.reason or f"{check.mismatches:,} of {check.elements:,} wrong, {error}"
        spans = [("✗ mismatch", "error bold"), _GAP, (wrong, "error")]
    else:
        spans = [("? unchecked", "warning"), _GAP, (check.reason or "no check tests its output", "muted")]
    if kernel.timing:
        spans += [
            _GAP,
            *timing_spans(
                kernel.timing, previous.timing if previous and previous.evidence == kernel.evidence else None
            ),
        ]
    return [*spans, _GAP, (kernel.evidence, "accent")]


def timing_spans(timing: Timing, previous: Timing | None = None) -> list[Span]:
    seconds = timing.median_ms / 1e3
    spans = [(format_seconds(seconds), "strong"), (f" ±{timing.spread_ms / timing.median_ms:.1%}", "muted")]
    if timing.flops:
        spans += [_GAP, (f"{_figure(timing.flops / seconds / 1e12)} TFLOP/s", "")]
    elif timing.bytes_moved:
        spans += [_GAP, (f"{_figure(timing.bytes_moved / seconds / 1e9)} GB/s", "")]
    if previous and timing.comparable(previous):
        change = timing.median_ms - previous.median_ms
        if abs(change) <= timing.spread_ms + previous.spread_ms:
            spans += [_GAP, ("same as last save", "muted")]
        else:
            spans += [
                _GAP,
                (f"{change / previous.median_ms:+.1%} since last save", "error" if change > 0 else "good"),
            ]
    return [*spans, _GAP, ("contended", "warning bold")] if timing.contended else spans


def resource_line(kernel: Kernel) -> list[Span]:
    resources, spans = kernel.resources, []
    limits = memory_limits(kernel)
    for memory, limit in limits.items():
        used = resources.memory_bytes.get(memory, 0)
        if used or len(limits) == 1:
            over = used > limit
            text = f"{memory} {round(used / 1024, 1):g}/{limit // 1024} KiB"
            gauge = "too large" if over else bar(used / limit, 6).replace(" ", "·")
            spans += [
                (f"{text} ", "error" if over else ""),
                (gauge, "error bold" if over else "accent"),
                _GAP,
            ]
    if resources.registers is not None:
        spans += [(f"{resources.registers} regs", ""), _GAP]
    if resources.spill_bytes is not None:
        spills = resources.spill_bytes
        spans += [(f"{format_bytes(spills)} spilled", "warning") if spills else ("no spills", ""), _GAP]
    if resources.threads:
        spans += [(plural(resources.threads, "thread"), ""), _GAP]
    return [*spans, ("compiled", "muted")]


def remarks(build: Build, kernel: Kernel | None) -> list[str]:
    """What else the user should know of this build."""
    found = list(build.notes)
    if kernel and kernel.autotune_configs:
        chosen = ", ".join(
            f"{key}={kernel.arguments.get(key, value)}" for key, value in kernel.autotune_configs[0].items()
        )
        found.append(f"@autotune: built one of {plural(len(kernel.autotune_configs), 'config')}: {chosen}")
    if kernel and kernel.binary and "(" in kernel.binary.compiler:
        found.append(f"Built with {kernel.binary.compiler}.")
    found += [f"A stubbed run wrote {path}: it went to {copy}" for path, copy in build.diverted_files.items()]
    return found


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
