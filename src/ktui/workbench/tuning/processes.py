"""The processes of a sweep: on each host a builder, and for each device a runner."""

from dataclasses import dataclass, replace
from functools import partial

from ktui.model.errors import JobCrashedError, JobTimeoutError, SubjectError, UnavailableError
from ktui.model.kernel import Build, Kernel, Timing
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.model.tuning import Mode
from ktui.workbench.bench import Bench
from ktui.workbench.hosts.staging import host_name_of
from ktui.workbench.kernel import ExtensionSpec
from ktui.workbench.tuning.board import Board, Order
from ktui.workbench.tuning.outcomes import BUILD_SECONDS, Report, after_build, after_run
from ktui.workbench.tuning.session import Question, Session, failure_error

_PACKAGE = "ktui.worker.tilelang.tuning"
_LEAST_SECONDS = 10.0
_SLOWDOWNS = {"measured": 300, "cpu-preview": 10}
"""Of the baseline's one launch. On a device a config is launched a dozen times or more."""


class Builder:
    def __init__(self, bench: Bench, script: Script, jobs: int | None, task: Task) -> None:
        self.host = host_name_of(bench, script)
        params = {"folder": bench.host(self.host).scratch(task), "jobs": jobs, "seconds": BUILD_SECONDS}
        self._session = Session(
            bench, script, ExtensionSpec(f"{_PACKAGE}.builder:Builder", params), False, task
        )

    def read_script(self) -> Build:
        self._session.question()
        return self._session.build

    def select(self, kernel: Kernel) -> None:
        self._session.answer(kernel.index)

    def describe(self) -> Question:
        """The `size_arguments` of the selected kernel, whether it is `eager`, and the `compiler`."""
        return self._session.question()

    def serve(self, board: Board, kernel: Kernel, mode: Mode) -> None:
        session = self._session
        session.answer(mode)
        while True:
            asked = session.question()
            if asked["question"] == "built":
                session.answer()
                self._place(board, kernel, mode, asked)
            elif (number := board.take_to_build(self.host, wait=asked["idle"])) is not None:
                config, stored = board.order(self.host, number)["config"], board.stored_fingerprint(number)
                session.answer({"number": number, "config": config, "stored": stored})
            else:
                session.answer()
                if asked["idle"]:
                    return

    def _place(self, board: Board, kernel: Kernel, mode: Mode, report: Report) -> None:
        number = report["number"]
        if report.get("reused"):
            board.reuse(number)
            return
        trial = after_build(board.trials[number], kernel, report)
        if mode == "compiled" or trial.status != "compiled":
            board.settle(number, trial)
            return
        instrumented = mode == "measured" and report["prints"]
        timed = mode == "measured" and not instrumented
        order = {"library": report.get("library"), "fingerprint": report["fingerprint"], "timed": timed}
        board.offer(
            self.host, number, replace(trial, evidence="instrumented" if instrumented else mode), order
        )


@dataclass(frozen=True)
class Baseline:
    """The script's own run of the kernel."""

    build: Build
    kernel: Kernel
    not_run: str
    has_reference: bool
    shapes: dict[str, list[int]]
    scratch: list[str]
    """The tensors that it writes and no check looks at."""
    seconds: float

    @property
    def mode(self) -> Mode:
        return (
            "compiled"
            if self.not_run
            else "cpu-preview"
            if self.kernel.evidence == "cpu-preview"
            else "measured"
        )


class Runner:
    """A fault or a hang costs its process. The next config starts another."""

    baseline: Baseline

    def __init__(self, bench: Bench, script: Script, seconds: float | None, task: Task) -> None:
        self.host = host_name_of(bench, script)
        self.place = self.host if script.device is None else f"{self.host}:{script.device}"
        self._seconds = seconds
        self._start = partial(Session, bench, script, ExtensionSpec(f"{_PACKAGE}.runner:Runner"), True, task)
        self._session: Session | None = self._start()

    def check_baseline(self, chosen: Kernel) -> Baseline:
        session = self._session = self._session or self._start()
        try:
            session.question()
        except JobCrashedError as error:
            raise SubjectError(
                f"The baseline crashed: {error.cause}", "Mend it before you tune it."
            ) from error
        kernels = session.build.kernels
        if chosen.index >= len(kernels) or kernels[chosen.index].name != chosen.name:
            if session.build.error:
                raise failure_error("The script failed", session.build.error)
            raise SubjectError(f"When it runs for real, the script does not build {chosen.name}.")
        if failure := kernels[chosen.index].error:
            next_step = "A sweep takes its inputs from that run. --compile-only needs none."
            raise failure_error("The baseline failed", failure, next_step)
        session.answer(chosen.index)
        ready = session.question()
        kernel = session.build.kernels[chosen.index]
        has_reference = ready.get("against") == "reference"
        session.answer()
        if (
            session.build.script.reference
            and "against" in ready
            and kernel.check.reason.startswith("The reference failed")
        ):
            # Let the run end, and say in its own words what is wrong with the reference.
            session.question()
            session.answer()
            session.question()
        self.baseline = Baseline(
            session.build,
            kernel,
            ready.get("not_run", ""),
            has_reference,
            ready.get("shapes", {}),
            ready.get("scratch", []),
            ready.get("seconds", 0),
        )
        return self.baseline

    def join(self, first: Baseline) -> None:
        """Raises unless its times can stand beside the first runner's."""
        ours = self.check_baseline(first.kernel)
        for what, mine, theirs in (
            ("device", ours.build.device, first.build.device),
            ("TileLang", ours.build.versions.get("tilelang"), first.build.versions.get("tilelang")),
        ):
            if mine != theirs:
                raise UnavailableError(f"Its {what} is {mine or 'missing'}, not {theirs or 'missing'}.")
        if ours.not_run:
            raise UnavailableError(ours.not_run)

    def serve(self, board: Board) -> None:
        while (number := board.take_to_run(self.host, self.place)) is not None:
            trial = board.trials[number]
            self._revive()
            try:
                trial = after_run(
                    trial, self._run(board.order(self.host, number)), self.baseline.has_reference
                )
            except JobTimeoutError as error:
                trial = replace(trial, status="timeout", cause=f"It did not finish. {error.cause}")
            except JobCrashedError as error:
                trial = replace(trial, status="crash", cause=error.cause)
            if number == 0 and trial.status == "ok" and self.baseline.kernel.check.status == "fail":
                cause = "The script's own check failed."
                trial = replace(
                    trial, status="wrong", check=self.baseline.kernel.check, timing=None, cause=cause
                )
            board.settle(number, trial)

    def retime(self, orders: list[Order]) -> list[list[Timing]]:
        """The rounds of each."""
        self._revive()
        report = self._run({"leaders": orders})
        if "rounds" not in report:
            raise SubjectError(report.get("fault") or report["not_run"])
        return [[Timing(**timing) for timing in rounds] for rounds in report["rounds"]]

    def close(self) -> None:
        if self._session:
            self._session.close()
        self._session = None

    def _revive(self) -> None:
        if self._session is None:
            self.check_baseline(self.baseline.kernel)

    def _run(self, order: Order) -> Report:
        session = self._session
        assert session
        usual = _SLOWDOWNS[self.baseline.mode] * self.baseline.seconds
        try:
            session.question()
            session.answer(order)
            asked = session.question(BUILD_SECONDS)
            while asked["question"] == "launching":
                session.answer()
                asked = session.question(self._seconds or round(_LEAST_SECONDS + usual * asked["growth"]))
        except (JobCrashedError, JobTimeoutError):
            self.close()
            raise
        session.answer()
        if asked["device_lost"]:
            self.close()
        return asked
