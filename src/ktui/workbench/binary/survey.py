"""What each kernel of a file, or of a folder of files, needs."""

import dataclasses
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ktui.formats.blob import Blob
from ktui.model.binary import Function, Usage
from ktui.model.errors import InputError, SubjectError, UnavailableError
from ktui.model.location import Location
from ktui.model.occupancy import Residency
from ktui.model.task import Task
from ktui.model.text import Span, format_bytes, plural
from ktui.workbench.bench import Bench
from ktui.workbench.binary.files import BinaryFile, BinaryObject, open_binary
from ktui.workbench.binary.listings import disassemble, readable_names
from ktui.workbench.files.kinds import probe
from ktui.workbench.files.kinds.binary import is_code_object_name

FOLDER_LIMIT = 100_000
FOLDER_DEPTH = 12
ASSUMED_THREADS = 256
_BLOCK_SIZES = (512, 256, 128, 64, 32)
MIX_BYTES = 4 * 2**20
"""Unless asked, the instruction mix is counted only for a file with less code than this."""


@dataclass(frozen=True)
class KernelSummary:
    function: Function
    usage: Usage
    occupancy: Residency | None
    mix: Mapping[str, int] | None = None


@dataclass(frozen=True)
class ObjectSummary:
    location: Location
    index: int
    target: str
    offset: int
    size: int
    terms: Mapping[str, str]
    kernels: Sequence[KernelSummary]
    functions: int
    problem: str


@dataclass(frozen=True)
class Survey:
    location: Location
    is_folder: bool
    objects: Sequence[ObjectSummary]
    problems: Sequence[str]
    """Each names its file. The first bad offset of a file comes first."""
    readable: Mapping[str, str]
    """Demangled names."""

    def relative(self, summary: ObjectSummary) -> str:
        """Its file's path below the folder."""
        return summary.location.path.removeprefix(self.location.path).lstrip("/")


def summarise(
    subject: BinaryObject, function: Function, threads: int | None = None, shared_bytes: int | None = None
) -> KernelSummary:
    """`threads` and `shared_bytes` are those of a launch, which a binary may not know."""
    usage = function.usage or Usage()
    if threads or shared_bytes:
        lds_bytes = max(shared_bytes or 0, usage.lds_bytes or 0)
        usage = dataclasses.replace(usage, threads=threads or usage.threads, lds_bytes=lds_bytes)
    largest = usage.threads or ASSUMED_THREADS
    # A binary may state only a maximum, and one that its own registers rule out.
    sizes = [largest] if threads else [largest, *(size for size in _BLOCK_SIZES if size < largest)]
    fits = (subject.code.occupancy(function, size, usage.lds_bytes or 0) for size in sizes if subject.code)
    first = next(fits, None)
    fitting = (
        first if first is None or first.blocks else next((fit for fit in fits if fit and fit.blocks), first)
    )
    return KernelSummary(function, usage, fitting)


def survey(
    bench: Bench,
    location: Location,
    *,
    target: str | None = None,
    mix: bool | None = None,
    task: Task | None = None,
) -> Survey:
    """A damaged file gives what can be read, and a problem. `mix` needs every kernel disassembled."""
    task = task or Task()
    found = probe(bench, location, FOLDER_LIMIT, FOLDER_DEPTH)
    objects: list[ObjectSummary] = []
    problems: list[str] = []
    if found.is_folder:
        location = Location(found.path, location.host)
        files = _files(bench, location, sorted(filter(is_code_object_name, found.entries)), problems, task)
    else:
        files = iter([open_binary(bench, location, task)])
    for file in files:
        if not found.is_folder:
            file.require_recognised()
        wanted = [
            i
            for i in file.contents
            if target in (None, (label := file.members[i].label), label.partition(":")[0])
        ]
        indexes = wanted if found.is_folder else file.matching(target)
        small = not found.is_folder and len(indexes) == 1
        for index in indexes:
            if not found.is_folder:
                task.report("Reading objects", index / len(file.members))
            try:
                subject = file.load(index, task)
            except InputError as error:
                problems.append(error.cause)
                continue
            if subject.code or not subject.is_container:
                objects.append(_summarise_object(bench, subject, mix, small, task))
            problems += filter(None, [subject.problem])
    if found.is_folder and not (objects or problems):
        raise InputError(
            f"{location} holds no code objects.",
            "ktui looks for .co, .hsaco, .cubin, .fatbin and .out files.",
        )
    names = [kernel.function.name for summary in objects for kernel in summary.kernels]
    return Survey(
        location, found.is_folder, objects, list(dict.fromkeys(problems)), readable_names(bench, names, task)
    )


def _files(
    bench: Bench, folder: Location, names: list[str], problems: list[str], task: Task
) -> Iterator[BinaryFile]:
    mirror = bench.fetch_files(folder, names, task)
    for position, name in enumerate(names):
        task.check()
        task.report("Reading files", position / len(names))
        try:
            file = BinaryFile(
                Location(posixpath.join(folder.path, name), folder.host), Blob.open(mirror / name), task
            )
            # Logs are called .out too.
            if file.recognised or not name.lower().endswith(".out"):
                file.require_recognised()
                yield file
        except InputError as error:
            problems.append(error.cause)


def _summarise_object(
    bench: Bench, subject: BinaryObject, mix: bool | None, alone: bool, task: Task
) -> ObjectSummary:
    code, member = subject.code, subject.member
    functions = code.kernels if code else []
    kernels = [summarise(subject, function) for function in functions]
    if mix or (mix is None and alone and sum(function.size for function in functions) < MIX_BYTES):
        try:
            mixes = [
                found.mix() if found.function.size else None
                for found in disassemble(bench, subject, functions, task)
            ]
            kernels = [dataclasses.replace(k, mix=counts) for k, counts in zip(kernels, mixes, strict=True)]
        except (UnavailableError, InputError, SubjectError):
            if mix and not subject.problem:
                raise
    terms, count = (code.terms, len(code.functions)) if code else ({}, 0)
    location = subject.file.location
    return ObjectSummary(
        location,
        subject.index,
        subject.target,
        member.offset,
        member.size,
        terms,
        kernels,
        count,
        subject.problem,
    )


def survey_record(found: Survey) -> dict[str, Any]:
    objects = [object_record(summary, found.readable) for summary in found.objects]
    return {"objects": objects, "problems": list(found.problems), "evidence": "compiled"}


def object_record(summary: ObjectSummary, readable: Mapping[str, str]) -> dict[str, Any]:
    return {
        "file": str(summary.location),
        "target": summary.target,
        "offset": summary.offset,
        "size": summary.size,
        "kernels": [_kernel_record(kernel, readable) for kernel in summary.kernels],
    }


def _kernel_record(kernel: KernelSummary, readable: Mapping[str, str]) -> dict[str, Any]:
    function, fit = kernel.function, kernel.occupancy
    return {
        "name": function.name,
        "demangled": readable.get(function.name, function.name),
        **vars(kernel.usage),
        "address": function.address,
        "code_bytes": function.size,
        "mix": kernel.mix,
        "occupancy": fit
        and {
            "fraction": fit.fraction,
            "waves": fit.waves,
            "max_waves": fit.max_waves,
            "blocks": fit.blocks,
            "unit": fit.unit,
            "threads": fit.threads,
            "limited_by": fit.limited_by,
            "evidence": "estimated",
        },
    }


def figure(name: str, value: int | None) -> str:
    """A field of `Usage` as text."""
    return "-" if value is None else format_bytes(value) if name.endswith("bytes") else str(value)


def usage_parts(usage: Usage, terms: Mapping[str, str]) -> list[list[Span]]:
    parts: list[list[Span]] = []
    for name, term in terms.items():
        value = getattr(usage, name)
        if value is not None and (value or not name.endswith(("spills", "agprs"))):
            costly = value and name.endswith(("spills", "scratch_bytes"))
            parts.append([(figure(name, value), "warning" if costly else "strong"), (f" {term}", "")])
    if "vgpr_spills" in terms and not (usage.vgpr_spills or usage.sgpr_spills):
        parts.append([("spills not stated", "muted") if usage.vgpr_spills is None else ("no spills", "")])
    if usage.threads:
        parts.append([(str(usage.threads), "strong"), (" max threads", "")])
    return parts


def occupancy_parts(kernel: KernelSummary) -> list[list[Span]]:
    fit = kernel.occupancy
    if fit is None:
        return [[("occupancy unknown", "muted")]]
    threads = plural(fit.threads, "thread")
    if not fit.blocks:
        return [[(f"a block of {threads} does not fit", "warning")], [(f"limited by {fit.limited_by}", "")]]
    return [
        [("occupancy ", ""), (f"{fit.fraction:.0%}", "strong"), (" estimated", "muted")],
        [("limited by ", ""), (fit.limited_by, "strong")],
        [(f"{fit.waves}/{fit.max_waves} {fit.wave}s per {fit.unit}", "")],
        *([[(f"assuming {threads}", "muted")]] if kernel.usage.threads != fit.threads else ()),
    ]


def mix_parts(mix: Mapping[str, int]) -> list[list[Span]]:
    number, noun = plural(sum(mix.values()), "instruction").split()
    total: list[Span] = [(number, "strong"), (f" {noun}", "")]
    return [total, *([(f"{count:,} ", ""), (kind, kind)] for kind, count in mix.items())]
