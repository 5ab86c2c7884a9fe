"""Decides what it means that the script ended with an exception."""

from dataclasses import replace

from ktui.model.run_events import ScriptFailed
from ktui.worker.run.adapter.kernel import HostKernel, Recipe
from ktui.worker.run.device.stand_in import comes_of_made_up_values
from ktui.worker.run.limits import ScriptStopped
from ktui.worker.run.script_run import ScriptRun

# No made-up value can cause these.
_ALWAYS_THE_SCRIPTS = (NameError, SyntaxError, ImportError)


def report_ending(run: ScriptRun, error: BaseException) -> bool:
    """Returns whether the script failed in a way that a check which it caught may have led to."""
    failure = run.script.describe(error)
    summary = run.script.headline(error)
    if isinstance(error, SystemExit):
        if not error.code and run.kernels:
            return False
        failure = replace(failure, message=_exit_message(error))
    source = run.failed_in.get(error)
    if isinstance(error, ScriptStopped):
        if run.kernels:
            return False
        hint = " Is this an endless loop?" if "time limit" in str(error) else ""
        failure = replace(failure, message=f"The script was stopped {error}, before it built a kernel.{hint}")
    elif isinstance(source, HostKernel):
        run.fail(source, failure)
        return False
    elif isinstance(source, Recipe):
        run.add_failed(source, failure)
        return False
    elif run.judge.explains(error):
        return True
    elif run.guard.refused(error) and (error.__context__ or not run.judge.is_raised_by_script(error)):
        why = "Where values may be stubbed, ktui lets nothing change your files"
        if run.kernels:
            run.note_stop(f"at a write that was refused: {summary.rstrip('.')}. {why}", failure.line)
            return False
        failure = replace(failure, message=f"{summary}\n{why}.")
    elif run.kernels and _is_excused(run, error):
        run.note_stop(f"by a stubbed value: {summary.rstrip('.')}", failure.line)
        return False
    run.context.emit(ScriptFailed(failure))
    return isinstance(error, AssertionError | SystemExit) or run.judge.is_raised_by_script(error)


def _is_excused(run: ScriptRun, error: BaseException) -> bool:
    is_misspelt_key = isinstance(error, KeyError) and any(isinstance(key, str) for key in error.args)
    if isinstance(error, _ALWAYS_THE_SCRIPTS) or is_misspelt_key:
        return False
    return comes_of_made_up_values(error) or run.judge.excuses(error)


def _exit_message(error: SystemExit) -> str:
    if not isinstance(error.code, int | None):
        return f"The script exited: {error.code} (sys.exit)."
    when = "" if error.code else " before it built a kernel"
    return f"The script exited with status {error.code or 0}{when} (sys.exit)."
