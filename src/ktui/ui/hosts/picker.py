"""Choosing a host, and what to do with it."""

import dataclasses
import posixpath
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ktui.languages.registry import language_titles
from ktui.model.location import LOCAL, Location
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.ui.dialogs.picker import Choice, pick
from ktui.ui.hosts.monitor import STATE_LABELS
from ktui.ui.shell import opener
from ktui.ui.shell.frame import AppFrame
from ktui.workbench.hosts.choices import (
    KnownHost,
    list_hosts,
    list_interpreters,
    pick_interpreter,
)
from ktui.workbench.hosts.staging import host_name_of
from ktui.worker.jobs.interpreters import Interpreter

T = TypeVar("T")


def choose_host(app: AppFrame) -> None:
    def offer(hosts: list[KnownHost]) -> None:
        names, current = [host.name for host in hosts], app.workspace.host.value
        choices = [Choice(host.name, host.name, _describe(host, current)) for host in hosts]
        pick(
            app,
            "Hosts · or type any ssh destination",
            choices,
            lambda name: _HostMenu(app, name).show(),
            typed=str,
            current=names.index(current) if current in names else 0,
        )

    app.background.start(
        "", lambda _: list_hosts(app.bench), offer, lambda e: app.say(str(e), "error"), "hosts"
    )


def _describe(host: KnownHost, current: str) -> str:
    state = "" if host.name == LOCAL else STATE_LABELS[host.status.state][0]
    return " · ".join(filter(None, ("in use" if host.name == current else "", state, host.route)))


class _HostMenu:
    def __init__(self, app: AppFrame, name: str) -> None:
        self._app = app
        self._name = name
        self._host = app.bench.host(name)

    def show(self) -> None:
        script, name = self._app.workspace.script.value, self._name
        elsewhere = script is not None and host_name_of(self._app.bench, script) != name
        moves = f"and build {script.location.name} there" if script and elsewhere else ""
        choices: list[Choice[Callable[[], None]]] = [Choice(f"Work on {name}", self._work_on, moves)]
        if script and elsewhere:
            choices.append(
                Choice("Compare side by side", self._compare, f"{script.location.name} on both hosts")
            )
        choices.append(Choice("Open a file there", self._browse))
        choices.append(
            Choice("Pick its Python", self._list_interpreters, f"the one with {language_titles()}")
        )
        if name != LOCAL and self._host.status.state != "idle":
            choices.append(Choice("Disconnect", self._disconnect, "ends its jobs"))
        pick(self._app, name, choices, lambda act: act())

    def _work_on(self) -> None:
        def switch(_: None) -> None:
            app = self._app
            app.workspace.host.set(self._name)
            script = app.workspace.script.value
            if script and host_name_of(app.bench, script) != self._name:
                self._build(dataclasses.replace(script, host=self._name))
            elif app.start_up.locations and not any(pane.location for pane in app.slots.panes):
                opener.open_launch(app)

        self._connected(lambda _: None, switch)

    def _compare(self) -> None:
        def build_beside(_: None) -> None:
            if script := self._app.workspace.script.value:
                self._app.slots.place(self._app.slots.pane("kernel"))
                self._build(dataclasses.replace(script, host=self._name), beside=True)
                if not self._app.slots.has_room:
                    key = self._app.keymap.label("show_kernel")
                    self._app.say(f"Two panes do not fit here, so {key} switches between the hosts.")

        self._connected(lambda _: None, build_beside)

    def _build(self, script: Script, beside: bool = False) -> None:
        self._app.slots.bring(
            "kernel", lambda pane: cast(Any, pane).open_script(script), script.location, beside
        )

    def _browse(self) -> None:
        self._connected(lambda _: None, lambda _: opener.ask(self._app, folder=Location(".", self._name)))

    def _list_interpreters(self) -> None:
        def offer(found: list[Interpreter]) -> None:
            choices: list[Choice[str | None]] = [
                Choice(one.path, one.path, _describe_interpreter(one)) for one in found
            ]
            choices.append(Choice("Let ktui search", None, "forget the choice"))
            self._app.clear_notifications()
            pick(
                self._app,
                f"Python on {self._name} · or type a path",
                choices,
                self._use_interpreter,
                typed=str,
            )

        script = self._app.workspace.script.value
        near = (
            posixpath.dirname(script.location.path) if script and script.location.host == self._name else "."
        )
        self._app.say(f"Looking for interpreters on {self._name}…")
        self._connected(lambda task: list_interpreters(self._app.bench, self._name, near, task), offer)

    def _use_interpreter(self, path: str | None) -> None:
        def rebuild(_: None) -> None:
            beaten = path and self._host.settings.python
            until = " until you quit: --python or the config names another" if beaten else ""
            self._app.say(f"{self._name} uses {path or 'the Python that ktui finds'}{until}.")
            script = self._app.workspace.script.value
            if script and host_name_of(self._app.bench, script) == self._name:
                self._build(dataclasses.replace(script, python=None))

        self._connected(lambda task: pick_interpreter(self._app.bench, self._name, path, task), rebuild)

    def _disconnect(self) -> None:
        if self._app.workspace.host.value == self._name:
            self._app.workspace.host.set(LOCAL)
        self._start(
            lambda _: self._host.disconnect(), lambda _: self._app.say(f"Disconnected from {self._name}.")
        )

    def _connected(self, function: Callable[[Task], T], done: Callable[[T], object]) -> None:
        def run(task: Task) -> T:
            self._host.connect(task)
            return function(task)

        self._start(run, done)

    def _start(self, function: Callable[[Task], T], done: Callable[[T], object]) -> None:
        group = f"host {self._name}"
        self._app.background.start("", function, done, lambda e: self._app.say(str(e), "error"), group)


def _describe_interpreter(interpreter: Interpreter) -> str:
    languages = ", ".join(interpreter.languages) or f"no {language_titles()}"
    return f"{'.'.join(map(str, interpreter.version))} · {languages}"
