"""Starts the debugger on a subject that is a source file of its own."""

from ktui.model.debug import DebugRequest
from ktui.model.kernel import Kernel
from ktui.model.kernel_names import bare_name
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.building import program_command


def debug_request(bench: Bench, script: Script, kernel: Kernel | None, task: Task) -> DebugRequest:
    """Builds the program with its device code's debug information. It will stop as `kernel` starts."""
    command = program_command(bench, script, task, for_debugger=True)
    return DebugRequest(
        command=command.argv,
        host=command.host,
        breakpoints=(bare_name(kernel.name),) if kernel else (),
        folder=command.cwd,
        env=dict(command.env),
    )
