"""What kernels need: as a card for one, and as columns for many."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from rich.text import Text
from textual.geometry import Size
from textual.widget import Widget

from ktui.model.text import Span
from ktui.ui.shell.base_app import app_of
from ktui.ui.widgets.lines import fit, span_width
from ktui.ui.widgets.table import Column
from ktui.workbench.binary.listings import split_name
from ktui.workbench.binary.survey import (
    KernelSummary,
    figure,
    kernel_figure,
    mix_parts,
    occupancy_parts,
    usage_parts,
)

T = TypeVar("T")

_SEPARATOR: Span = (" · ", "muted")
_IN_TABLES = ("vgprs", "sgprs", "lds_bytes", "scratch_bytes")
_ROOMY_COLUMNS = 110
_LEAST_NAME = 12


class Card(Widget):
    """A title in a rule, and figures that wrap between one another."""

    DEFAULT_CSS = "Card { height: auto; padding: 0 1; text-wrap: nowrap; }"

    def __init__(self) -> None:
        super().__init__()
        self._title: list[Span] = []
        self._groups: Sequence[Sequence[list[Span]]] = ()

    def show(self, title: list[Span], *groups: Sequence[list[Span]]) -> None:
        self._title, self._groups = title, groups
        self.refresh(layout=len(self._lines(self.size.width)) != self.size.height)

    def show_kernel(
        self, title: list[Span], kernel: KernelSummary, terms: Mapping[str, str], *more: list[Span]
    ) -> None:
        setting = app_of(self).keymap.label("options")
        mix = mix_parts(kernel.mix) if kernel.mix else list(more)
        self.show(title, usage_parts(kernel, terms), occupancy_parts(kernel, setting), mix)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render(self) -> Text:
        return Text("\n").join(map(app_of(self).palette.text, self._lines(self.size.width)))

    def _lines(self, width: int) -> list[list[Span]]:
        lines: list[list[Span]] = []
        wrapped = False
        for group in self._groups:
            # A group starts a line of its own, unless the line above has wrapped and has room to spare.
            joins = wrapped and span_width(lines[-1]) < width // 2
            wrapped = False
            for position, part in enumerate(group):
                if lines and (position or joins) and span_width([*lines[-1], _SEPARATOR, *part]) <= width:
                    lines[-1] += [_SEPARATOR, *part]
                else:
                    lines.append(list(part))
                    wrapped = position > 0
        title: list[Span] = [("── ", "rule"), *self._title, (" ", "")]
        title.append(("─" * (width - span_width(title)), "rule"))
        return [fit(line, width) for line in (title, *lines)]


class StatusLine(Widget):
    """Changes on every key, so it never asks for a new layout."""

    DEFAULT_CSS = "StatusLine { height: 1; text-wrap: nowrap; }"

    def __init__(self) -> None:
        super().__init__()
        self._spans: list[Span] = []

    def show(self, spans: list[Span]) -> None:
        self._spans = spans
        self.refresh()

    def render(self) -> Text:
        return app_of(self).palette.text(fit([(" ", ""), *self._spans], self.size.width), "bar")


def keep_end(name: str, width: int) -> str:
    """Files of a family, and an edit and its original, differ at the end of their names."""
    width = max(width, _LEAST_NAME)
    return name if len(name) <= width else f"…{name[1 - width :]}"


def name_spans(name: str, readable: Mapping[str, str], role: str = "") -> list[Span]:
    """The parameters are there to tell overloads apart."""
    short, parameters = split_name(name, readable)
    return [(short, role), (parameters, "muted")]


def kernel_columns(
    terms: Mapping[str, str], kernel_of: Callable[[T], KernelSummary | None], width: int
) -> list[Column[T]]:
    """A narrow table leaves the size of the code, and what limits the occupancy, to the card."""

    def number(name: str, item: T) -> int | None:
        kernel = kernel_of(item)
        if kernel is None or name != "spills":
            return getattr(kernel.usage, name) if kernel else None
        counts = [
            count for count in (kernel.usage.vgpr_spills, kernel.usage.sgpr_spills) if count is not None
        ]
        return sum(counts) if counts else None

    def cell(name: str, item: T) -> list[Span]:
        value, kernel = number(name, item), kernel_of(item)
        if kernel and name == "lds_bytes":
            return [(kernel_figure(kernel, name), "")]
        return [(figure(name, value), "warning" if value and name in ("spills", "scratch_bytes") else "")]

    def fraction(item: T) -> float | None:
        kernel = kernel_of(item)
        return kernel.occupancy.fraction if kernel and kernel.occupancy else None

    def size(item: T) -> int | None:
        kernel = kernel_of(item)
        return kernel.function.size if kernel else None

    def limit(item: T) -> str:
        kernel = kernel_of(item)
        return kernel.occupancy.limited_by if kernel and kernel.occupancy else "-"

    titles = {name: terms[name] for name in _IN_TABLES if name in terms}
    titles |= {"spills": "spills"} if "vgpr_spills" in terms else {}
    columns: list[Column[T]] = [
        Column(title, partial(cell, name), partial(number, name), right=True)
        for name, title in titles.items()
    ]
    columns.append(
        Column("occ.", lambda i: "-" if fraction(i) is None else f"{fraction(i):.0%}", fraction, right=True)
    )
    code = Column[T]("code", lambda i: figure("bytes", size(i)), size, right=True)
    return [*columns, Column("limited by", limit), code] if width >= _ROOMY_COLUMNS else columns
