"""Decides what it means that the script ended with an exception."""

from dataclasses import dataclass, replace

from ktui.model.kernel import Failure
from ktui.model.run_events import ScriptFailed
from ktui.worker.core.context import JobError
from ktui.worker.run.adapter.kernel import HostKernel, Recipe
from ktui.worker.run.device.stand_in import comes_of_made_up_values, comes_of_the_stand_in
from ktui.worker.run.limits import ScriptStopped
from ktui.worker.run.operands import with_operands
from ktui.worker.run.script_run import ScriptRun

# No made-up value can cause these.
_ALWAYS_THE_SCRIPTS = (NameError, SyntaxError, ImportError)


@dataclass(frozen=True)
class Ending:
    failure: Failure
    is_failure: bool = True
    """It is false if the script ended well, or only because of ktui."""
    is_explained: bool = False
    """Whether a check that failed, even one that the script caught, may have led to it."""


def report_ending(run: ScriptRun, error: BaseException, is_test: bool = False) -> Ending:
    """With `is_test`, the error has ended one test, and others may follow."""
    failure = run.script.describe(error)
    if is_test:
        failure = with_operands(error, failure)
    summary = run.script.headline(error)
    if isinstance(error, SystemExit):
        if not error.code and run.kernels and not is_test:
            return Ending(failure, is_failure=False)
        failure = replace(failure, message=_exit_message(error, is_test))
    # One test's bad call must not fail a kernel that other tests use too.
    source = None if is_test else run.failed_in.get(error)
    if isinstance(error, ScriptStopped):
        if run.kernels:
            return Ending(replace(failure, message=f"It was stopped {error}."), is_failure=False)
        key = "compile_limit_seconds" if run.request.mode == "compile" else "time_limit_seconds"
        hint = f" Is this an endless loop? If not, raise run.{key}." if "time limit" in str(error) else ""
        failure = replace(failure, message=f"The script was stopped {error}, before it built a kernel.{hint}")
    elif unbuilt := next((kernel for kernel in run.kernels if kernel.raised is error), None):
        # The exception has only the line of the launch, and the kernel's own error has that of the cause.
        return Ending(unbuilt.error or failure)
    elif isinstance(source, HostKernel):
        run.fail(source, failure)
        return Ending(failure)
    elif isinstance(source, Recipe):
        run.add_failed(source, failure)
        return Ending(failure)
    elif run.judge.explains(error):
        return Ending(failure, is_explained=True)
    elif run.guard.refused(error) and (error.__context__ or not run.judge.is_raised_by_script(error)):
        why = "Where values may be stubbed, ktui lets nothing change your files"
        if not (run.kernels or is_test):
            where = f"{failure.file}:{failure.line}"
            raise JobError("unavailable", f"{where}: a write was refused: {summary.rstrip('.')}.", f"{why}.")
        run.note_stop(f"at a write that was refused: {summary.rstrip('.')}. {why}", failure.line)
        return Ending(replace(failure, message=f"{summary.rstrip('.')}. {why}."), is_failure=False)
    elif (run.kernels or is_test) and _is_excused(run, error):
        run.note_stop(f"by a stubbed value: {summary.rstrip('.')}", failure.line)
        return Ending(replace(failure, message=f"A stubbed value stopped it: {summary}"), is_failure=False)
    elif (run.kernels or is_test) and comes_of_the_stand_in(error):
        why = f"at a call that torch cannot make on the CPU: {summary.rstrip('.')}"
        run.note_stop(why, failure.line)
        return Ending(replace(failure, message=f"It was stopped {why}."), is_failure=False)
    run.context.emit(ScriptFailed(failure))
    run.tally.has_raised = True
    is_deliberate = isinstance(error, AssertionError | SystemExit) or run.judge.is_raised_by_script(error)
    return Ending(failure, is_explained=is_deliberate)


def _is_excused(run: ScriptRun, error: BaseException) -> bool:
    is_misspelt_key = isinstance(error, KeyError) and any(isinstance(key, str) for key in error.args)
    if isinstance(error, _ALWAYS_THE_SCRIPTS) or is_misspelt_key:
        return False
    return comes_of_made_up_values(error) or run.judge.excuses(error)


def _exit_message(error: SystemExit, is_test: bool) -> str:
    if not isinstance(error.code, int | None):
        return f"The script exited: {error.code} (sys.exit)."
    when = "" if error.code or is_test else " before it built a kernel"
    return f"The script exited with status {error.code or 0}{when} (sys.exit)."
