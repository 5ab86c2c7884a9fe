"""The sweep's table, with the details of the row under the cursor."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from textual.containers import Vertical
from textual.message import Message
from textual.widget import Widget

from ktui.analysis.tuning.ranking import group_failures, in_order
from ktui.model.errors import KtuiError
from ktui.model.kernel import TileBuffer
from ktui.model.text import Span, bar, format_bytes, plural
from ktui.model.tuning import FAILED, PENDING, Sweep, Trial, format_config
from ktui.ui.widgets.table import Column, TableView
from ktui.ui.widgets.text import SpanText
from ktui.ui.widgets.wrapping import Line, paragraph
from ktui.workbench.tuning.records import conclusion, group_cause, standings, tally
from ktui.workbench.tuning.table import Figure, counter_title, figures, status_text

_LISTED_CONFIGS = 12
_LEADING_CELLS = 26
"""Those of the remark and the status."""


def _status(trial: Trial) -> list[Span]:
    if trial.status in FAILED:
        return [(f"✗ {trial.status}", "error")]
    if trial.status in PENDING:
        return [(f"· {trial.status}", "accent" if trial.status in ("compiling", "running") else "muted")]
    return [(f"✓ {status_text(trial)}", "good" if status_text(trial) == "ok" else "")]


def _figure(figure: Figure, trial: Trial) -> list[Span]:
    value = figure.value(trial)
    over = value is not None and figure.limit is not None and value > figure.limit
    return [(figure.text(trial), "muted" if value is None else "warning" if over else "")]


def _abbreviated(name: str) -> str:
    return re.sub(r"^block_(?=.)", "b", name.removeprefix("num_"))


def _setting(name: str, trial: Trial) -> str:
    return str(trial.config.get(name))


def value_order(value: Any) -> tuple[bool, Any]:
    """Numbers by size, then everything else as text."""
    is_number = isinstance(value, int | float)
    return not is_number, value if is_number else str(value)


def _setting_order(name: str, trial: Trial) -> tuple[bool, Any]:
    return value_order(trial.config.get(name))


class TrialTable(TableView[Trial]):
    scope: ClassVar[str] = "trials"

    @dataclass
    class Opened(Message):
        trial: Trial

    @dataclass
    class Compared(Message):
        before: Trial
        after: Trial

    def __init__(self) -> None:
        super().__init__([])
        self.sweep: Sweep | None = None
        self._pinned: list[str] = []

    @property
    def pinned(self) -> list[Trial]:
        by_key = {trial.key: trial for trial in self.sweep.rows} if self.sweep else {}
        return [by_key[key] for key in self._pinned if key in by_key]

    def show_sweep(self, sweep: Sweep) -> None:
        """The cursor stays on its config as the rows move, unless it is at the top."""
        current = self.current if self.cursor else None
        self.sweep = sweep
        standing = standings(sweep.rows)

        def remark(trial: Trial) -> list[Span]:
            words = [
                (standing.get(trial.key, ""), "good bold"),
                ("base" if trial is sweep.baseline else "", "accent"),
            ]
            words = [word for word in (*words, ("●" if trial.key in self._pinned else "", "key")) if word[0]]
            return [((" " if position else "") + text, role) for position, (text, role) in enumerate(words)]

        shown = [Column(f.title, partial(_figure, f), f.value, right=True) for f in figures(sweep)]
        headings = [*sweep.baseline.config, *(column.title for column in shown)]
        fits = _LEADING_CELLS + sum(max(len(heading), 7) + 2 for heading in headings) <= self.size.width
        title = str if fits else _abbreviated
        settings = [
            Column(title(name), partial(_setting, name), partial(_setting_order, name), right=True)
            for name in sweep.baseline.config
        ]
        # The time comes before the parameters, so that a narrow screen never cuts it off.
        lead = int(bool(shown) and shown[0].title == "ms")
        columns = [Column("", remark), Column("status", _status), *shown[:lead], *settings, *shown[lead:]]
        self.set_items(in_order(sweep.rows), columns=columns)
        if current:
            self.select(lambda trial: trial.key == current.key)

    def on_resize(self) -> None:
        if self.sweep:
            self.show_sweep(self.sweep)

    def action_choose(self) -> None:
        if self.current:
            self.post_message(self.Opened(self.current))

    def action_pin(self) -> None:
        if self.current and self.sweep:
            key, row = self.current.key, self.cursor
            self._pinned = (
                [k for k in self._pinned if k != key] if key in self._pinned else [*self._pinned, key]
            )
            self.show_sweep(self.sweep)
            self.go_to(row)

    def action_diff(self) -> None:
        if self.current is None or self.sweep is None:
            raise KtuiError("There are no rows to compare.")
        others = [trial for trial in (*self.pinned, self.sweep.baseline) if trial.key != self.current.key]
        if not others:
            raise KtuiError("This row is the baseline.", "Move to another row, or pin one to compare with.")
        self.post_message(self.Compared(others[0], self.current))


class SweepView(Vertical):
    DEFAULT_CSS = """
    SweepView > .detail { height: auto; max-height: 35%; min-height: 3; border-top: solid $border-blurred; }
    SweepView > .summary { max-height: 4; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.table = TrialTable()
        self._detail = SpanText().add_class("detail")
        self._summary = SpanText().add_class("summary")

    def compose(self) -> Iterable[Widget]:
        yield from (self.table, self._detail, self._summary)

    def show_sweep(self, sweep: Sweep, remarks: Sequence[str] = ()) -> None:
        self.table.show_sweep(sweep)
        finished = not any(trial.status in PENDING for trial in sweep.rows)
        lines = ([[(conclusion(sweep), "strong")]] if finished else []) + [[(tally(sweep), "")]]
        self._summary.show(*lines, *([(note, "warning")] for note in (*remarks, *sweep.notes)))
        self.on_line_view_moved()

    def on_line_view_moved(self) -> None:
        trial, sweep = self.table.current, self.table.sweep
        self._detail.show(
            *(detail_lines(trial, sweep) if trial and sweep else [[("No row matches.", "muted")]])
        )


def detail_lines(trial: Trial, sweep: Sweep) -> list[Line]:
    lines: list[Line] = []
    if trial.cause:
        where = f"Line {trial.line}: " if trial.line else ""
        lines.append([(where + trial.cause, "error" if trial.status in FAILED else "warning")])
    for memory, limit in sweep.memory_limits.items():
        used = trial.resources.memory_bytes.get(memory, 0)
        if used:
            parts = [
                f"{buffer.name} {_stages(buffer)}{format_bytes(buffer.stage_bytes)}"
                for buffer in trial.buffers
                if buffer.space == memory and buffer.stage_bytes
            ]
            gauge = (bar(used / limit, 6).replace(" ", "·"), "error" if used > limit else "accent")
            total = f" {format_bytes(used)} of {format_bytes(limit)}"
            lines.append([(f"{memory} ", "muted"), gauge, (total, ""), (f"  {', '.join(parts)}", "muted")])
    resources = trial.resources
    if resources.registers is not None:
        spilled = resources.spill_bytes
        spills = (f"{format_bytes(spilled)} spilled", "warning") if spilled else ("no spills", "")
        lines.append([(f"{resources.registers} regs, ", ""), spills])
        if trial.occupancy is not None:
            occupancy = (f", occupancy {trial.occupancy:.0%}", "")
            lines[-1] = [*lines[-1], occupancy, (f" estimated; limit: {trial.occupancy_limit}", "muted")]
    elif trial.occupancy_limit:
        lines.append(
            [(f"occupancy {trial.occupancy_limit}: registers are unknown without a compiler", "muted")]
        )
    if timing := trial.retiming or trial.timing:
        spread = f"{timing.median_ms:.4g} ms ±{timing.spread_ms / (timing.median_ms or 1):.1%}"
        how = f"  {trial.evidence} on {trial.place}: {timing.method}"
        lines.append([(spread, ""), ("  contended" if timing.contended else "", "warning"), (how, "muted")])
    if trial.counters:
        counted = (f"{counter_title(name)} {value:,.4g}" for name, value in trial.counters.items())
        lines.append([(", ".join(counted), "")])
    if trial.check.reason:
        lines.append([(trial.check.reason, "muted")])
    lines += [[(f"{what}.", "warning")] for what in trial.check.left_out]
    return lines or [[(f"{format_config(trial.config)}: {trial.status}", "muted")]]


def failure_lines(sweep: Sweep) -> list[Line]:
    lines: list[Line] = []
    for group in group_failures(sweep.rows):
        line = group.trials[0].line
        heading = f"{group.status}, {plural(len(group.trials), 'config')}"
        lines += [
            paragraph(heading + (f", at line {line}" if line else ""), "error bold"),
            paragraph(group_cause(group), "", 2),
        ]
        first = group.trials[0].config
        shared = {k: v for k, v in first.items() if all(trial.config.get(k) == v for trial in group.trials)}
        if shared and len(group.trials) > 1:
            lines.append([("  All have ", "muted"), (format_config(shared), "strong")])
        lines += [
            paragraph(format_config(trial.config), "muted", 4) for trial in group.trials[:_LISTED_CONFIGS]
        ]
        if more := len(group.trials[_LISTED_CONFIGS:]):
            lines.append(paragraph(f"and {more:,} more", "muted", 4))
        lines.append([])
    return lines or [paragraph("No config has failed.")]


def _stages(buffer: TileBuffer) -> str:
    return f"{buffer.stages}×" if buffer.stages > 1 else ""
