"""What the names in a Chrome-format trace mean, by the profiler that wrote it."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from ktui.analysis.timeline.chrome_file import ChromeFile
from ktui.model.timeline import COPY_PIPE, DEVICE_PIPES, FILL_PIPE, KERNEL_PIPE, Kind, Site, Unit

PROGRAM_NOTE = "The host's calls are classed as other. A kernel's class is guessed from its name."
_OLD_CATEGORIES = {"Kernel": KERNEL_PIPE, "Memcpy": COPY_PIPE, "Memset": FILL_PIPE}

_WORDS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("wait", re.compile(r"wait|synchroniz|barrier|(?<!a)sync\b")),
    ("memory", re.compile(r"memcpy|memset|copy|load|store|\btma")),
    ("tensor", re.compile(r"gemm|matmul|mma|mfma|conv(?!ert)|\bdot\b|fprop|[dw]grad|fmha|flash")),
)
_PYTHON_CALL = re.compile(r"(.+\.py)\((\d+)\): ")
_PROTON_PROCESS = re.compile(r" Core\d+ CTA\d+$")


class Named(NamedTuple):
    """All that decides an event's site."""

    name: str
    category: str
    process: str
    thread: str


class Dialect:
    origin: ClassVar[str] = "Chrome trace"
    unit: ClassVar[Unit] = "ns"
    nests: ClassVar[bool] = True
    notes: ClassVar[tuple[str, ...]] = ("Classes are guessed from names.",)
    site_arguments: ClassVar[tuple[str, ...]] = ()
    """The arguments that tell sites of one name apart."""

    def site(self, event: Named, arguments: Mapping[str, Any]) -> Site:
        kind = kind_by_name(event.name, "other")
        return Site(event.name, kind, event.category or kind)

    def pairing(self, arguments: Mapping[str, Any]) -> str | None:
        """What matches an end to its begin, where they do not simply nest."""
        return None


def kind_by_name(name: str, otherwise: Kind) -> Kind:
    lowered = name[:400].lower()
    return next((kind for kind, words in _WORDS if words.search(lowered)), otherwise)


def program_site(name: str, pipe: str) -> Site:
    """The classes are those of a device's work, so the host's has none unless it waits."""
    if pipe == KERNEL_PIPE:
        kind = kind_by_name(name, "vector")
        return Site(name, "vector" if kind == "wait" else kind, pipe)
    if pipe in DEVICE_PIPES:
        return Site(name, "memory", pipe)
    if pipe == "cuda_sync" or "Synchronize" in name:
        return Site(name, "wait")
    return Site(name, "other", pipe or "other")


class Torch(Dialect):
    origin = "torch.profiler"
    notes = (PROGRAM_NOTE,)
    CATEGORIES = frozenset(
        {"cpu_op", "kernel", "cuda_runtime", "python_function", "user_annotation", "Kernel"}
    )

    def site(self, event: Named, arguments: Mapping[str, Any]) -> Site:
        if event.category == "Trace":
            return Site(event.name, heading=True)
        call = _PYTHON_CALL.match(event.name) if event.category == "python_function" else None
        site = program_site(event.name, _OLD_CATEGORIES.get(event.category, event.category))
        return site._replace(source=f"{call[1]}:{call[2]}") if call else site


class Proton(Dialect):
    origin = "Triton Proton"
    unit = "cycles"
    notes = ("Proton writes cycles as if the clock were 1 GHz, so there are no times.", *Dialect.notes)

    def site(self, event: Named, arguments: Mapping[str, Any]) -> Site:
        return Site(event.name, kind_by_name(event.name, "vector"), event.name)


def common_dialect(file: ChromeFile) -> Dialect:
    keys = file.gathered.keys
    if any(_PROTON_PROCESS.search(key.thread[0]) for key in keys):
        return Proton()
    return Torch() if any(key.category in Torch.CATEGORIES for key in keys) else Dialect()
