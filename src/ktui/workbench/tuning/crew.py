"""Spreads a sweep over its hosts and devices."""

import contextlib
import itertools
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ktui.model.errors import CancelledError, KtuiError, SubjectError, UnavailableError
from ktui.model.kernel import Kernel
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.kernels.placement import place
from ktui.workbench.staging import host_name_of
from ktui.workbench.tuning.board import Board
from ktui.workbench.tuning.options import ALL_DEVICES, SweepOptions
from ktui.workbench.tuning.processes import Baseline, Builder, Runner
from ktui.workbench.tuning.space import choose_kernel


class Crew:
    """The first builder and runner start at once, and set the terms. The others join when they are ready."""

    def __init__(self, bench: Bench, script: Script, options: SweepOptions, task: Task) -> None:
        self._bench = bench
        self._script = script
        self._options = options
        self._task = task
        self._serving: list[threading.Thread] = []
        self.hosts = list(dict.fromkeys(options.hosts)) or [host_name_of(bench, script)]
        first, *self._beside_first = self._scripts_on(self.hosts[0])
        self.builder = Builder(bench, first, options.jobs, task)
        self.runner = None if options.compile_only else self._runner(first)
        self.idle_runners: list[Runner] = []
        """Those that served to the end."""

    def work(self, board: Board, kernel: Kernel, baseline: Baseline | None) -> None:
        """Returns when every trial has its result."""
        mode, first = board.sweep.study.mode, self.hosts[0]
        baseline = None if mode == "compiled" else baseline
        self._spawn(board, first, partial(self.builder.serve, board, kernel, mode))
        if self.runner and baseline:
            self._serving.append(self._spawn(board, first, partial(self._serve, board, self.runner)))
            for script in self._beside_first:
                self._spawn(board, first, partial(self._add_device, board, script, baseline))
        for host in self.hosts[1:]:
            self._spawn(board, host, partial(self._add_host, board, host, kernel, baseline))
        board.wait()
        for thread in list(self._serving):
            thread.join()

    def _add_host(self, board: Board, host: str, kernel: Kernel, baseline: Baseline | None) -> None:
        first, *others = self._scripts_on(host)
        builder = Builder(self._bench, first, self._options.jobs, self._task)
        if baseline:
            runner = self._runner(first)
            runner.join(baseline)
            self._serving.append(self._spawn(board, host, partial(self._serve, board, runner)))
            for script in others:
                self._spawn(board, host, partial(self._add_device, board, script, baseline))
        builder.select(
            choose_kernel(builder.read_script().kernels, self._options.names, kernel.name, kernel.index)
        )
        study, compiler = board.sweep.study, builder.describe()["compiler"] or "none"
        if compiler != study.versions["compiler"]:
            raise UnavailableError(f"Its compiler is {compiler}, not {study.versions['compiler']}.")
        builder.serve(board, kernel, study.mode)

    def _add_device(self, board: Board, script: Script, baseline: Baseline) -> None:
        runner = self._runner(script)
        try:
            runner.join(baseline)
        except (SubjectError, UnavailableError) as error:
            runner.close()
            board.note(f"Went on without {runner.place}: {error.cause}")
        else:
            self._serving.append(threading.current_thread())
            self._serve(board, runner)

    def _serve(self, board: Board, runner: Runner) -> None:
        runner.serve(board)
        self.idle_runners.append(runner)

    def _spawn(self, board: Board, host: str, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except CancelledError:
                pass
            except KtuiError as error:
                board.drop(host, error)
            except Exception as error:
                board.fail(error)

        thread = threading.Thread(target=guarded, name=f"ktui sweep {host}", daemon=True)
        thread.start()
        return thread

    def _runner(self, script: Script) -> Runner:
        return Runner(self._bench, script, self._options.timeout, self._task)

    def _scripts_on(self, host: str) -> list[Script]:
        """One for each device."""
        devices = list(dict.fromkeys(self._options.devices))
        if ALL_DEVICES in devices:
            devices = []
            with contextlib.suppress(UnavailableError):
                for index in map(str, itertools.count()):
                    place(self._bench.host(host), index, self._task)
                    devices.append(index)
        script = replace(self._script, host=host)
        return [replace(script, device=device) for device in devices] or [script]
