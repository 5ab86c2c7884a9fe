"""The Metrics tab: every raw metric, over the one under the cursor in full."""

from collections.abc import Mapping

from textual.app import ComposeResult
from textual.containers import Vertical

from ktui.model.figures import format_change
from ktui.model.report import Metric
from ktui.ui.widgets.lines import SpanLines
from ktui.ui.widgets.table import Column, TableView
from ktui.ui.widgets.text import SpanText

NamedMetric = tuple[str, Metric]
_VALUE_CELLS = 12
_ROOMY = 110


class MetricsTab(Vertical):
    DEFAULT_CSS = "MetricsTab > SpanText { height: 2; }"

    def __init__(self) -> None:
        super().__init__()
        self.table: TableView[NamedMetric] = TableView([])
        self._about = SpanText()

    def compose(self) -> ComposeResult:
        yield from (self.table, self._about)

    def present(
        self, metrics: Mapping[str, Metric], baseline: Mapping[str, Metric] | None, width: int
    ) -> None:
        # Those with a prefix in capitals repeat others for the vendor's own tools, so they come last.
        items = sorted(metrics.items(), key=lambda named: named[0][:1].isupper() and "__" in named[0])
        self.table.set_items(items, columns=_columns(baseline, width))
        self.on_line_view_moved()

    def explain(self, text: str) -> None:
        self.table.set_items([])
        self.table.show(SpanLines())
        self._about.show([(text, "")])

    def on_line_view_moved(self) -> None:
        if self.table.current is None:
            self._about.show()
            return
        name, metric = self.table.current
        value = f"{metric.value:,.10g}" if isinstance(metric.value, int | float) else metric.value or "-"
        self._about.show([(name, "strong"), (f" = {value} {metric.unit} ", ""), (metric.label, "muted")])


def _columns(baseline: Mapping[str, Metric] | None, width: int) -> list[Column[NamedMetric]]:
    value: Column[NamedMetric] = Column("Value", lambda m: _brief(m[1]), lambda m: _number(m[1]), True)
    columns: list[Column[NamedMetric]] = [Column("Metric", lambda m: m[0], shrink_to=20), value]
    if baseline is not None:

        def change(named: NamedMetric) -> str:
            return format_change(_number(baseline.get(named[0])), _number(named[1]), named[1].unit)

        def size(named: NamedMetric) -> float | None:
            before, after = _number(baseline.get(named[0])), _number(named[1])
            return abs(after - before) / abs(before) if before and after is not None else None

        columns.insert(1, Column("Baseline", lambda m: _brief(baseline.get(m[0])), None, True))
        columns.append(Column("Change", change, size, right=True))
    if baseline is None or width >= _ROOMY:
        columns.append(Column("Unit", lambda m: [(_cut(m[1].unit), "muted")]))
    if width >= _ROOMY + 30 * (baseline is not None):
        columns.append(Column("Label", lambda m: [(m[1].label, "muted")], shrink_to=20))
    return columns


def _number(metric: Metric | None) -> float | None:
    return metric.value if metric and isinstance(metric.value, int | float) else None


def _brief(metric: Metric | None) -> str:
    value = metric.value if metric else None
    if value is None or isinstance(value, str):
        return "-" if value is None else _cut(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def _cut(text: str) -> str:
    return text if len(text) <= _VALUE_CELLS else f"{text[: _VALUE_CELLS - 1]}…"
