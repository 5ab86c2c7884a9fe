"""Asks which other build to compare with, and says how to get it."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from ktui.model.errors import InputError, KtuiError
from ktui.model.kernel import Kernel
from ktui.model.location import Location
from ktui.model.passes import DumpRun
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.dialogs.questions import Field, fill_in
from ktui.ui.shell.frame import frame_of
from ktui.ui.shell.opener import choose_path
from ktui.ui.shell.services import PaneServices
from ktui.vendors.registry import all_targets
from ktui.workbench.kernel.assignments import parse_value
from ktui.workbench.passes.dumps import list_runs, read_run
from ktui.workbench.passes.queries import counterpart, lower_script

_SCRIPT_ARGUMENTS = "script arguments"


@dataclass(frozen=True)
class Baseline:
    label: str
    get: Callable[[Kernel, Task], Kernel]
    """The other build of a kernel. Runs in a thread, again after each save."""


def fixed(label: str, kernel: Kernel) -> Baseline:
    return Baseline(label, lambda *_: kernel)


class ComparingOwner(PaneServices, Protocol):
    """What this module needs of its pane."""

    run: DumpRun | None
    runs: Sequence[DumpRun]

    def compare_with(self, baseline: Baseline, land: bool = True) -> None: ...

    @property
    def is_live(self) -> bool: ...

    def pin_by_name(self) -> None: ...


def ask(pane: ComparingOwner, kernel: Kernel) -> None:
    choices: list[Choice[Callable[[], object]]] = []
    if pane.is_live and (script := pane.workspace.script.value):
        build = pane.workspace.build.value
        choices += [
            Choice("The last save", lambda: _last_save(pane)),
            Choice("Another target", lambda: _other_target(pane, kernel), f"now {kernel.target}"),
            Choice("Other arguments", lambda: _other_arguments(pane, kernel, script)),
            Choice("This build, from now on", lambda: pane.compare_with(fixed("the kept build", kernel))),
        ]
        others = [other for other in (build.kernels if build else ()) if other.index != kernel.index]
        choices += [
            Choice(f"Kernel {other.index + 1}: {other.name}", _sibling(pane, other)) for other in others
        ]
    choices += [Choice(f"Run {run.title}", _run(pane, run)) for run in pane.runs if run != pane.run]
    choices += [
        Choice("Another pass of this build", pane.pin_by_name),
        Choice(
            "A dump folder",
            lambda: choose_path(frame_of(pane.app), "Compare with", lambda at: _dump(pane, at)),
        ),
    ]
    pick(pane.app, "Compare with", choices, lambda choose: choose())


def _last_save(pane: ComparingOwner) -> None:
    def previous(kernel: Kernel, task: Task) -> Kernel:
        earlier = pane.workspace.previous_kernel
        if earlier is None or not earlier.passes:
            raise KtuiError("There is no earlier save to compare with.", "Edit the script and save it first.")
        return earlier

    pane.compare_with(Baseline("the last save", previous))


def _rebuilt(pane: ComparingOwner, label: str, change: Callable[[Script, Kernel], Script]) -> None:
    bench, workspace = pane.bench, pane.workspace

    def build(kernel: Kernel, task: Task) -> Kernel:
        assert workspace.script.value
        return counterpart(lower_script(bench, change(workspace.script.value, kernel), task), kernel)

    pane.compare_with(Baseline(label, build))


def _other_target(pane: ComparingOwner, kernel: Kernel) -> None:
    def chosen(name: str) -> None:
        _rebuilt(pane, name, lambda script, _: replace(script, target=name))

    targets = [target for target in all_targets() if target.name != kernel.target]
    pick(pane.app, "Compare with target", [Choice(t.name, t.name, t.description) for t in targets], chosen)


def _other_arguments(pane: ComparingOwner, kernel: Kernel, script: Script) -> None:
    now = {name: str(value) for name, value in kernel.arguments.items()}
    now[_SCRIPT_ARGUMENTS] = shlex.join(script.args)

    def chosen(values: list[str]) -> None:
        edited = {name: value for name, value in zip(now, values, strict=True) if value != now[name]}
        try:
            _compare_arguments(pane, edited)
        except InputError as error:
            pane.warn(error)

    fields = [Field(name, value) for name, value in now.items()]
    fill_in(pane.app, "Compare with other arguments", fields, chosen)


def _compare_arguments(pane: ComparingOwner, edited: Mapping[str, str]) -> None:
    if not edited:
        raise InputError("No argument was changed.")
    overrides = {name: parse_value(text) for name, text in edited.items() if name != _SCRIPT_ARGUMENTS}
    try:
        args = tuple(shlex.split(edited[_SCRIPT_ARGUMENTS])) if _SCRIPT_ARGUMENTS in edited else None
    except ValueError as error:
        raise InputError(f"Cannot read the script arguments: {error}.") from error

    def change(script: Script, kernel: Kernel) -> Script:
        changed = replace(script, overrides={**script.overrides, **overrides}, target=kernel.target)
        return changed if args is None else replace(changed, args=args)

    words = [*(f"{name}={value}" for name, value in overrides.items()), *(args or ())]
    _rebuilt(pane, " ".join(words) or "no arguments", change)


def _sibling(pane: ComparingOwner, other: Kernel) -> Callable[[], None]:
    def latest(kernel: Kernel, task: Task) -> Kernel:
        build = pane.workspace.build.value
        return counterpart(build, other) if build else other

    return lambda: pane.compare_with(Baseline(f"kernel {other.index + 1}", latest))


def _run(pane: ComparingOwner, run: DumpRun) -> Callable[[], None]:
    bench = pane.bench
    return lambda: pane.compare_with(Baseline(run.title, lambda _, task: read_run(bench, run, task)))


def _dump(pane: ComparingOwner, location: Location) -> None:
    bench = pane.bench
    pane.compare_with(
        Baseline(location.name, lambda _, task: read_run(bench, list_runs(bench, location)[0], task))
    )
