"""Where the Timeline pane gets a trace from, and where it sends one."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ktui.languages.registry import language_titles
from ktui.model.errors import KtuiError
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.model.text import Span
from ktui.ui.dialogs.questions import Field, confirm, fill_in, prompt
from ktui.ui.shell.frame import frame_of
from ktui.ui.shell.services import PaneServices
from ktui.vendors.features.traces import TraceOptions
from ktui.workbench.timeline.exporting import export_trace
from ktui.workbench.timeline.opening import OpenTrace

if TYPE_CHECKING:
    from ktui.vendors.features.trace_capture import TraceCapture
    from ktui.workbench.timeline.capturing import Captured


class SourcesOwner(PaneServices, Protocol):
    """What this module needs of its pane."""

    capture_settings: dict[str, str]
    options: TraceOptions
    trace: OpenTrace | None

    def open(self, location: Location, part: str | None = None) -> None: ...


def explain(pane: SourcesOwner) -> None:
    def way(action: str, text: str) -> list[Span]:
        return [(f"{pane.key(action)}  ", "key"), (text, "")]

    pane.show_notice(
        "No trace is open.",
        way("capture", "traces the Kernel pane's kernel on its GPU, with no edit to the script."),
        way(
            "open",
            "opens a rocprofv3 --att folder, a raw .att file, or a Chrome-format trace.",
        ),
        way("timeline.static", "shows a .s or .co kernel in static order, with no trace."),
        way("timeline.captures", "opens or removes an earlier capture."),
    )


def code_in_view(pane: SourcesOwner) -> Location | None:
    """The file of the Assembly or Binary pane; one that is on screen comes first."""
    slots = frame_of(pane.app).slots
    candidates = (other for other in (*slots.placed, *slots.panes) if other.scope in ("assembly", "binary"))
    return next((other.location for other in candidates if other.location), None)


def _script(pane: SourcesOwner) -> Script:
    script = pane.workspace.script.value
    if script is None:
        raise KtuiError(
            "There is no kernel to trace.", f"{pane.key('open')} opens a {language_titles()} script."
        )
    return script


def capture(pane: SourcesOwner) -> None:
    script, kernel, settings = _script(pane), pane.workspace.kernel.value, dict(pane.capture_settings)

    def record(task: Task) -> "Captured":
        from ktui.workbench.timeline.capturing import capture_trace, find_capturer

        known = {setting.name for setting in find_capturer(pane.bench, script).settings}
        chosen = {name: value for name, value in settings.items() if name in known}
        name, index = (kernel.name, kernel.index) if kernel else (None, None)
        return capture_trace(pane.bench, script, chosen, kernel=name, kernel_index=index, task=task)

    def show(captured: "Captured") -> None:
        pane.open(captured.location)
        if captured.warnings:
            pane.ktui.say("\n".join(captured.warnings), "warning")

    pane.work("Capturing", record, show, failed=pane.warn if pane.trace else None, group="capture")


def ask_options(pane: SourcesOwner) -> None:
    """For a raw trace those of decoding, and otherwise those of a capture."""
    is_raw = pane.location is not None and (pane.trace is None or pane.trace.part.lower().endswith(".att"))
    if pane.location and is_raw:
        _ask_decoding(pane, pane.location)
        return
    script = _script(pane)

    def find(_: Task) -> "TraceCapture":
        from ktui.workbench.timeline.capturing import find_capturer

        return find_capturer(pane.bench, script)

    def ask(capturer: "TraceCapture") -> None:
        def start(values: list[str]) -> None:
            pane.capture_settings |= {
                setting.name: value for setting, value in zip(capturer.settings, values, strict=True)
            }
            capture(pane)

        fields = [
            Field(one.label, pane.capture_settings.get(one.name, ""), one.hint) for one in capturer.settings
        ]
        fill_in(pane.app, f"Capture on {capturer.vendor.title}", fields, start)

    pane.work("Looking for a GPU", find, ask, failed=pane.warn, group="capture")


def _ask_decoding(pane: SourcesOwner, location: Location) -> None:
    def decode(values: list[str]) -> None:
        pane.options = TraceOptions(*(value.strip() or None for value in values))
        pane.open(location, pane.trace.part if pane.trace else None)

    fields = [
        Field("Code objects", pane.options.code_objects or "", "a folder; empty for the trace's own"),
        Field("Decoder", pane.options.decoder or "", "the library's folder; empty for the host's ROCm"),
    ]
    fill_in(pane.app, "Decode a raw trace", fields, decode)


def export(pane: SourcesOwner, trace: OpenTrace) -> None:
    def write(path: Path) -> None:
        pane.work(
            "Exporting",
            lambda task: export_trace(trace.timeline, path, overwrite=True, task=task),
            lambda _: pane.ktui.say(f"Wrote {path}. Perfetto opens it."),
            failed=pane.warn,
            group="export",
        )

    def chosen(text: str) -> None:
        path = Path(os.path.abspath(os.path.expanduser(text.strip())))
        if text.strip() and os.path.lexists(path):
            confirm(pane.app, "Export", f"Replace {path}?", lambda: write(path))
        elif text.strip():
            write(path)

    stem = re.sub(r"[^\w-]+", "_", trace.timeline.name.partition(".")[0])[:60]
    prompt(pane.app, "Export in Chrome format to", chosen, f"{stem}.trace.json.gz")
