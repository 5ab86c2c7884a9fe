"""Readable names for mangled C++ symbols."""

import re
from collections.abc import Iterable

from ktui.model.errors import SubjectError
from ktui.model.location import LOCAL
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.worker.jobs.demangle import LONGEST_NAME, demangle

_SECONDS = 20
# A cubin names a function that lies inside a kernel `$kernel$function`.
_MANGLED = re.compile(r"(?:\$[^$]*\$)?(_Z.*)")


def readable_names(bench: Bench, names: Iterable[str], task: Task | None = None) -> dict[str, str]:
    """For those of the names that are mangled C++."""
    mangled = {name: found[1] for name in names if (found := _MANGLED.fullmatch(name))}
    if not mangled:
        return {}
    try:
        readable = bench.host(LOCAL).call(demangle(list(mangled.values())), task=task, timeout=_SECONDS)
    except SubjectError:
        return {}
    return {name: text for name, text in zip(mangled, readable, strict=True) if text != mangled[name]}


def signatures(bench: Bench, names: Iterable[str], task: Task) -> dict[str, str]:
    """Leaves out the names that were cut short, which may no longer tell two kernels apart."""
    return {
        name: text for name, text in readable_names(bench, names, task).items() if len(text) < LONGEST_NAME
    }
