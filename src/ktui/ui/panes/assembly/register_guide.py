"""Keeps the Registers tab, and the counts beside the source, on the kernel under the cursor."""

from collections.abc import Callable

from ktui.analysis.assembly.pressure import peak_of
from ktui.model.errors import KtuiError
from ktui.model.pressure import Pressure
from ktui.model.task import Task
from ktui.model.text import Span
from ktui.ui.panes.assembly.study import Study
from ktui.ui.shell.services import PaneServices
from ktui.ui.widgets.live_values import LiveValues
from ktui.workbench.assembly.pressure import index_at, pressure_in_source
from ktui.workbench.binary.launches import Trial
from ktui.workbench.binary.pressure_text import margins


class RegisterGuide:
    def __init__(self, pane: PaneServices, changed: Callable[[], None]) -> None:
        """`changed` is called when a kernel's pressure has been found."""
        self.view = LiveValues()
        self.shows_counts = False
        self._pane = pane
        self._changed = changed

    def follow(self, study: Study, line: int, in_view: bool) -> None:
        """On a line with no instruction, the tab shows the peak."""

        def show(pressure: Pressure) -> None:
            if in_view:
                is_counted = line in study.counts and line in pressure.places
                self.view.show(pressure, index_at(pressure, line) if is_counted else peak_of(pressure))

        if (in_view or self.shows_counts) and not self._pane.background.running("registers"):
            self._with_pressure(study, line, show)

    def find_peak(self, study: Study, line: int, go: Callable[[int], None]) -> None:
        self.shows_counts = True
        self._with_pressure(study, line, lambda pressure: go(pressure.places[peak_of(pressure)]))

    def _with_pressure(self, study: Study, line: int, use: Callable[[Pressure], None]) -> None:
        kernel = study.file.program.kernel_at(line)
        if kernel is None:
            self.view.show_message("There are no instructions.")
            return
        if kernel in study.pressures:
            use(study.pressures[kernel])
            return

        def find(task: Task) -> tuple[Pressure, dict[int, list[Span]]]:
            pressure = pressure_in_source(study.file, kernel, Trial(), task)
            return pressure, margins(pressure)

        def done(found: tuple[Pressure, dict[int, list[Span]]]) -> None:
            study.pressures[kernel] = found[0]
            study.counts.update(found[1])
            use(found[0])
            self._changed()

        def failed(error: KtuiError) -> None:
            self.view.show_message(str(error))

        self.view.show_message("Following the registers…")
        self._pane.work("Following the registers", find, done, failed=failed, group="registers")
