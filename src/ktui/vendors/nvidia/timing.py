"""Times a program's launches with Nsight Systems, which needs no access to the counters."""

from ktui.hosts.host import Host
from ktui.model.errors import SubjectError, UnavailableError
from ktui.model.task import Task
from ktui.model.tools import Completed
from ktui.vendors.features.profiler import Captured, Stage

_ONLY_CUDA = ("--trace=cuda", "--cuda-graph-trace=node", "--sample=none", "--cpuctxsw=none")
_REPORT = "cuda_gpu_trace"
_TAIL_CHARACTERS = 1200


def time_launches(host: Host, nsys: str, stage: Stage, task: Task) -> Captured:
    def run(*words: str) -> Completed:
        limit = stage.options.time_limit_seconds
        return host.run([nsys, *words], cwd=stage.cwd, env=stage.env, timeout=limit, task=task)

    base = f"{stage.folder}/time"
    recording, table = f"{base}.nsys-rep", f"{base}_{_REPORT}.csv"
    # nsys expands % in the name of its recording.
    done = last = run("profile", *_ONLY_CUDA, f"--output={base.replace('%', '%%')}", *stage.argv)
    converted, unconverted = host.stamps([recording, f"{base}.qdstrm"])
    if unconverted and not converted:
        raise UnavailableError(
            f"{nsys} recorded the run, but lacks the importer that makes a report of it.",
            "Install the whole of Nsight Systems, and name its nsys under [tools] in the config.",
        )
    if converted:
        task.report("Reading the times")
        last = run("stats", f"--report={_REPORT}", "--format=csv", f"--output={base}", recording)
    if host.stamps([table]) == [None]:
        said = (last.text + last.error_text)[-_TAIL_CHARACTERS:]
        raise SubjectError(
            f"No kernels were timed. The run's status was {done.status}.\n{said}".strip(),
            "Check that the program runs by itself and launches a kernel, and that nsys is 2023.2 or newer.",
        )
    return Captured(table, (f"The run ended with status {done.status}.",) if done.status else ())
