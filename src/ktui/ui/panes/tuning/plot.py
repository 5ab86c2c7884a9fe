"""Time against one parameter: a row for each of its values, and a dot for each config."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from ktui.analysis.tuning.ranking import by_shape
from ktui.model.text import Span
from ktui.model.tuning import Sweep, Trial, format_config
from ktui.ui.panes.tuning.trials import value_order
from ktui.ui.widgets.line_view import LineView
from ktui.ui.widgets.lines import SpanLines
from ktui.ui.widgets.wrapping import Line
from ktui.workbench.tuning.table import Figure, figures, shape_text

_LABEL_LIMIT = 16
_LARGEST = 1e100
_LOG_RATIO = 8
_TICK_CELLS = 14


class Strips(SpanLines):
    def __init__(self, sweep: Sweep, name: str, figure: Figure) -> None:
        super().__init__()
        self._name, self._figure = name, figure
        self._title: list[Span] = [(f"{figure.title} against ", "muted"), (name, "heading")]
        self._title += [
            (f"  {'measured' if figure.title == 'ms' else 'compiled; nothing was timed'}", "muted")
        ]
        self._points: dict[str, list[tuple[float, Trial]]] = {}
        trials: Sequence[Trial] = sweep.rows
        shapes = by_shape(trials)
        labels = [{str(trial.config.get(name)) for trial in shape} for shape in shapes]
        if sum(map(len, labels)) > len(set().union(*labels)):
            # A row would mix the times of different problems.
            trials = shapes[0]
            self._title.append((f", at {shape_text(sweep.study.shape)}", "muted"))
        for trial in sorted(trials, key=lambda trial: value_order(trial.config.get(name))):
            points = self._points.setdefault(str(trial.config.get(name))[:_LABEL_LIMIT], [])
            if (value := figure.value(trial)) is not None and abs(value) < _LARGEST:
                points.append((value, trial))
        values = [value for points in self._points.values() for value, _ in points]
        self._low, self._high = min(values, default=0), max(values, default=0)
        self._logarithmic = self._low > 1 / _LARGEST and self._high > _LOG_RATIO * self._low

    def header(self) -> Sequence[Span]:
        return self._title

    def resize(self, width: int) -> None:
        margin = max(map(len, self._points)) + 1
        cells = max(_TICK_CELLS, width - margin - 3)
        rows: list[Line] = []
        for label, points in self._points.items():
            rows.append([(label.rjust(margin), "strong"), (" ┤", "rule"), *self._dots(points, cells)])
            best = min(points, key=lambda point: point[0], default=None)
            note = (
                f"least {self._figure.text(best[1])}: {format_config(best[1].config)}"
                if best
                else "no result"
            )
            rows.append([(" " * margin + " │", "rule"), (f" {note}", "muted")])
        ticks = range(0, cells - _TICK_CELLS // 2, _TICK_CELLS)
        rule = "".join("┬" if cell in ticks else "─" for cell in range(cells))
        labels = "".join(f"{self._value_at(tick / (cells - 1)):<{_TICK_CELLS}.3g}" for tick in ticks).rstrip()
        key = "● the least of a row  ○ one config  2-9, + several" + (
            "  logarithmic" if self._logarithmic else ""
        )
        indent = " " * (margin + 2)
        self.rows = [
            *rows,
            [(" " * margin + " └" + rule, "rule")],
            [(indent + labels, "")],
            [(indent + key, "muted")],
        ]

    def _dots(self, points: Sequence[tuple[float, Trial]], cells: int) -> list[Span]:
        counts = Counter(round(self._fraction(value) * (cells - 1)) for value, _ in points)
        spans: list[Span] = []
        done = 0
        for cell, count in sorted(counts.items()):
            dot = ("○" if count == 1 else str(count) if count < 10 else "+", "") if spans else ("●", "good")
            spans += [(" " * (cell - done), ""), dot]
            done = cell + 1
        return spans

    def _fraction(self, value: float) -> float:
        if self._logarithmic:
            return math.log(value / self._low) / math.log(self._high / self._low)
        return (value - self._low) / ((self._high - self._low) or 1)

    def _value_at(self, fraction: float) -> float:
        if self._logarithmic:
            return float(self._low * (self._high / self._low) ** fraction)
        return self._low + fraction * (self._high - self._low)


class PlotView(LineView):
    scope: ClassVar[str] = "plot"

    def __init__(self) -> None:
        super().__init__()
        self._sweep: Sweep | None = None
        self._turn = 0

    def show_sweep(self, sweep: Sweep) -> None:
        self._sweep = sweep
        names, shown = list(sweep.baseline.config), figures(sweep)
        if names and shown:
            self.show(Strips(sweep, names[self._turn % len(names)], shown[0]), keep_position=True)
        else:
            self.show(SpanLines([[("No config has a result yet.", "muted")]]))

    def action_view(self) -> None:
        self._turn += 1
        if self._sweep:
            self.show_sweep(self._sweep)
