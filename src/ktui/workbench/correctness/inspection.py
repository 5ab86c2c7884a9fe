"""Runs a script, and asks the simulator about its kernels."""

from ktui.model.errors import InputError, SubjectError, UnavailableError
from ktui.model.kernel import Build, Kernel
from ktui.model.script import Script
from ktui.model.simulation import Inspected, InspectionSpec, Recording
from ktui.model.task import Task
from ktui.model.wire import Event
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.building import build_script
from ktui.workbench.kernel.failures import describe_failure


def inspect(
    bench: Bench, script: Script, spec: InspectionSpec, task: Task | None = None
) -> tuple[Build, list[tuple[Kernel, Inspected]]]:
    """Raises unless the script builds a kernel to ask about. A refusal is part of the answer."""
    answers: list[Inspected] = []

    def take(event: Event) -> None:
        if isinstance(event, Inspected):
            answers.append(event)

    wants_passes = spec.question == "bisect"
    build = build_script(
        bench,
        script,
        run=True,
        task=task,
        extensions=[spec],
        on_event=take,
        passes=wants_passes,
        binaries=False,
        timing=False,
    )
    if not answers and build.error:
        raise SubjectError(describe_failure(build.error))
    if not answers:
        raise InputError(
            f"{script.location.path} builds no such kernel.", "Name one, like --call 'matmul(64, 64, 64)'."
        )
    return build, [(build.kernels[answer.index], answer) for answer in answers]


def record_block(
    bench: Bench,
    script: Script,
    kernel: int,
    block: tuple[int, ...] = (),
    element: tuple[str, tuple[int, ...]] | None = None,
    task: Task | None = None,
) -> tuple[Build, Kernel, Recording]:
    build, [(found, answer)] = inspect(bench, script, InspectionSpec("steps", kernel, block, element), task)
    if answer.recording is None:
        raise UnavailableError(answer.refusal)
    return build, found, answer.recording
