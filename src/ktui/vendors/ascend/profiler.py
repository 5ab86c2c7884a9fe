"""Runs a program under `msprof` for the scan, and under `msprof op` for the deep stage."""

import re
import shlex
from collections.abc import Sequence

from ktui.hosts.host import Host
from ktui.hosts.tools import require_tool
from ktui.model.errors import InputError, SubjectError
from ktui.model.task import Task
from ktui.vendors.ascend.msprof_names import OPERATOR_TABLE, TASK_TABLE
from ktui.vendors.ascend.tools import MSPROF
from ktui.vendors.features.profiler import Captured, Profiler, Stage
from ktui.worker.jobs import files

_METRICS = {"conservative": "PipeUtilization,Memory,L2Cache", "radical": "Default"}
_PLAIN_WORD = re.compile(r"[\w@%+=:,./-]+")
_MOST_OPERATORS = 100
_TAIL_CHARACTERS = 1200


class MsprofProfiler(Profiler):
    def tool(self, host: Host, task: Task) -> str:
        return require_tool(host, MSPROF, task)

    def run(self, host: Host, stage: Stage, task: Task) -> Captured:
        if stage.options.lock_clocks or stage.options.keep_caches:
            raise InputError("msprof has no option to lock the clocks or keep the caches.")
        tail = ""

        def keep(text: str) -> None:
            nonlocal tail
            tail = (tail + text)[-_TAIL_CHARACTERS:]

        argv = [self.tool(host, task), *_options(stage), *_unsplittable(host, stage)]
        limit = stage.options.time_limit_seconds
        done = host.run(argv, cwd=stage.cwd, env=stage.env, timeout=limit, task=task, on_output=keep)
        listing = host.call(files.probe(stage.folder, limit=20_000, depth=6))
        table = OPERATOR_TABLE if stage.deep else TASK_TABLE
        if not any(table.fullmatch(entry.rpartition("/")[2]) for entry in listing.entries):
            raise SubjectError(
                f"No kernels were profiled. msprof's status was {done.status}.\n{tail}".strip(),
                "Check that the program runs by itself and launches an operator on the NPU.",
            )
        return Captured(stage.folder, (f"The run ended with status {done.status}.",) if done.status else ())


def _unsplittable(host: Host, stage: Stage) -> Sequence[str]:
    """msprof joins the program's arguments and splits them again at every space, with no quoting."""
    if all(_PLAIN_WORD.fullmatch(word) for word in stage.argv):
        return stage.argv
    script = f"{stage.folder}.sh"
    if not _PLAIN_WORD.fullmatch(script):
        raise InputError(
            f"msprof cannot take the path {script}.", "Set TMPDIR to a folder with a plain name."
        )
    host.write(script, f"exec {shlex.join(stage.argv)}\n".encode(), None)
    return "/bin/sh", script


def _options(stage: Stage) -> list[str]:
    if stage.options.stages == "time":
        return [f"--output={stage.folder}", "--ai-core=off", "--task-time=on"]
    if not stage.deep:
        return [f"--output={stage.folder}", "--ai-core=on", "--aic-metrics=PipeUtilization", "--task-time=on"]
    names = dict.fromkeys(launch.name for launch in stage.launches) or dict.fromkeys(stage.options.kernels)
    # It takes prefixes of letters, digits and underscores.
    prefixes = "|".join(filter(None, (re.split(r"\W", name)[0] for name in names)))
    count = min(
        _MOST_OPERATORS,
        stage.options.launch_limit,
        sum(launch.name in names for launch in stage.scanned) or _MOST_OPERATORS,
    )
    return [
        "op",
        f"--output={stage.folder}",
        f"--aic-metrics={_METRICS[stage.options.strategy]}",
        f"--launch-count={count}",
        *([f"--kernel-name={prefixes}"] if prefixes else []),
    ]


FEATURE = MsprofProfiler
