"""The rows of the Kernels, Tests and Output tabs."""

from collections.abc import Callable, Sequence

from ktui.model.kernel import Build, Failure, Kernel, Resources
from ktui.model.subject import Case
from ktui.model.text import Span, format_seconds, plain_text
from ktui.ui.widgets.table import Column
from ktui.ui.widgets.wrapping import WrappedLines
from ktui.workbench.kernel import cases
from ktui.workbench.kernel.summary import fault_lines, launch_lines, occupancy_text, warning_lines
from ktui.workbench.speed import wording as speed

_MARKS = {
    "pass": ("✓ pass", "good"),
    "partial": ("~ partial", "warning"),
    "fail": ("✗ fail", "error"),
    "unchecked": ("unchecked", "muted"),
}


def _tensors(kernel: Kernel) -> str:
    def shape(sizes: Sequence[int | str] | None) -> str:
        return "" if sizes is None else f"[{'×'.join(map(str, sizes))}]"

    return ", ".join(
        f"{'→' if p.output else ''}{p.name} {p.dtype}{shape(p.shape)}" for p in kernel.parameters
    )


KERNEL_COLUMNS: list[Column[Kernel]] = [
    Column("#", lambda k: str(k.index + 1), lambda k: k.index, right=True),
    Column("kernel", lambda k: k.name),
    Column("target", lambda k: k.target),
    Column("check", lambda k: [("✗ error", "error") if k.error else _MARKS[k.check.status]]),
    Column(
        "time",
        lambda k: format_seconds(k.timing.median_ms / 1e3) if k.timing else "–",
        lambda k: k.timing and k.timing.median_ms,
        right=True,
    ),
    Column("build", lambda k: [("reused", "muted")] if k.reused else "new"),
    Column("arguments", lambda k: ", ".join(f"{name}={value}" for name, value in k.arguments.items())),
    Column("parameters", _tensors),
]


def _resource_column(title: str, value: Callable[[Resources], int | None]) -> Column[Kernel]:
    def text(kernel: Kernel) -> str:
        return "–" if (found := value(kernel.resources)) is None else f"{found:,}"

    return Column(title, text, lambda kernel: value(kernel.resources), right=True)


PROGRAM_COLUMNS: list[Column[Kernel]] = [
    *(column for column in KERNEL_COLUMNS if column.title in ("#", "kernel", "check", "time")),
    _resource_column("regs", lambda used: used.registers),
    _resource_column("spill B", lambda used: used.spill_bytes),
    _resource_column("stack B", lambda used: used.stack_bytes),
    _resource_column("shared B", lambda used: used.shared_bytes),
    Column("occupancy", occupancy_text),
]
"""A program's kernels share their target and their macros, and differ in these."""


def case_columns(build: Build) -> list[Column[Case]]:
    return [
        Column("outcome", lambda case: [cases.outcome_mark(case.outcome)]),
        Column("test", lambda case: case.id, shrink_to=30),
        Column("kernels", lambda case: cases.kernel_names(build, case), shrink_to=12),
        Column("why", cases.why_not_passed, shrink_to=10),
    ]


def output_lines(build: Build, failure: Failure | None, remarks: Sequence[str]) -> WrappedLines:
    versions = ", ".join(f"{name} {version}" for name, version in build.versions.items())
    paragraphs: list[Span] = [
        (" · ".join(filter(None, (build.host, build.python, build.command, versions))), "muted")
    ]
    for kernel in build.kernels:
        if timing := kernel.timing:
            how = f"median of {timing.samples}, {timing.method}"
            paragraphs.append(
                (f"{kernel.name}: timed on {timing.device} with {timing.inputs}; {how}", "muted")
            )
            paragraphs += [(f"  {plain_text(line)}", "") for line in speed.all_lines(kernel)]
        paragraphs += [(f"  {line}", "") for line in launch_lines(kernel)]
    paragraphs += [(remark, "warning") for remark in remarks]
    for kernel in build.kernels:
        paragraphs += [(plain_text(line), line[-1][1]) for line in fault_lines(kernel)]
        paragraphs += [(plain_text(line), "warning") for line in warning_lines(kernel)]
    if failure:
        paragraphs += [("\nFailure", "heading"), (failure.detail.rstrip() or failure.message, "")]
    paragraphs.append((f"\nWhat the {'program' if build.command else 'script'} printed", "heading"))
    if build.stubbed and build.output.strip():
        paragraphs.append(
            ("Launches and timers were stubbed: a check or a time below means nothing.", "warning")
        )
    paragraphs.append((build.output.rstrip() or "Nothing.", "muted" if build.stubbed else ""))
    return WrappedLines.of_text(*paragraphs)
