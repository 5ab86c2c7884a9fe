"""What the names in a Chrome-format trace mean, by the profiler that wrote it."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from ktui.analysis.timeline.chrome_file import ChromeFile
from ktui.model.timeline import Kind, Site, Unit

SNIFFED_EVENTS = 5000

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


class Torch(Dialect):
    origin = "torch.profiler"
    notes = ("Host work is drawn as scalar. A kernel's class is guessed from its name.",)
    CATEGORIES = frozenset({"cpu_op", "kernel", "cuda_runtime", "python_function", "user_annotation"})

    def site(self, event: Named, arguments: Mapping[str, Any]) -> Site:
        kind: Kind
        if event.category == "Trace":
            return Site(event.name, heading=True)
        if event.category in ("kernel", "gpu_memcpy", "gpu_memset"):
            kind = kind_by_name(event.name, "vector")
            kind = "vector" if kind == "wait" else kind
        elif event.category == "cuda_sync" or "Synchronize" in event.name:
            kind = "wait"
        elif event.category in ("cpu_op", "python_function"):
            kind = "scalar"
        else:
            kind = "branch" if "Launch" in event.name else "other"
        call = _PYTHON_CALL.match(event.name) if event.category == "python_function" else None
        pipe = "" if kind == "wait" else event.category or kind
        return Site(event.name, kind, pipe, source=f"{call[1]}:{call[2]}" if call else "")


class Proton(Dialect):
    origin = "Triton Proton"
    unit = "cycles"
    notes = ("Proton writes cycles as if the clock were 1 GHz, so there are no times.", *Dialect.notes)

    def site(self, event: Named, arguments: Mapping[str, Any]) -> Site:
        return Site(event.name, kind_by_name(event.name, "vector"), event.name)


def common_dialect(file: ChromeFile) -> Dialect:
    sample = file.events[:SNIFFED_EVENTS]
    if any(isinstance(event.pid, str) and _PROTON_PROCESS.search(event.pid) for event in sample):
        return Proton()
    return Torch() if any(str(event.cat) in Torch.CATEGORIES for event in sample) else Dialect()
