"""Reads `.ncu-rep` and `.ncu-repz` through NVIDIA's library, as a job on a host that has it."""

import hashlib
import math
import re
from collections.abc import Callable, Iterator, Sequence

from ktui.hosts.host import Host
from ktui.hosts.job import EventListener, Runtime
from ktui.model.errors import InputError, JobCrashedError, UnavailableError
from ktui.model.report import Details, Launch, Report, RuleResult
from ktui.model.task import Task
from ktui.model.text import format_bytes
from ktui.model.wire import Event
from ktui.storage.decoding import decode_text
from ktui.storage.files import read_bytes
from ktui.vendors.features.reports import ReportFile
from ktui.vendors.nvidia.onhost import ncu_reader
from ktui.vendors.nvidia.onhost.ncu_framing import MAGIC, SIZE_LIMIT, ZSTD_MAGIC
from ktui.vendors.nvidia.reports import instructions, names
from ktui.vendors.nvidia.reports.headers import METHOD
from ktui.vendors.nvidia.reports.launch import complete
from ktui.worker.core.calls import Call, Result

_WARM = "ktui.vendors.nvidia.onhost.ncu_library:warm"
_TIME_LIMIT_SECONDS = 900
_MESSAGE_KINDS = ("note", "ok", "optimization", "warning", "error")
_ESTIMATES = {1: "of this unit's work", 2: "of the kernel's time"}
_MARKUP = re.compile(r"@url:([^:@]*):[^@]*@|@(?:section|metric|source|table):(?:[^:@]*:)?([^@]*)@")
_COPY_AGAIN = "Copy it again from where it was captured, and compare the sizes."


def read(file: ReportFile, metrics: Sequence[str], task: Task) -> Report:
    _refuse_impostor(file)
    launches: list[Launch] = []

    def take(event: Event) -> None:
        if isinstance(event, ncu_reader.LaunchDamaged):
            launches.append(Launch(len(launches), "(damaged)", failed=True, details=Details()))
        elif isinstance(event, ncu_reader.LaunchRead):
            launch = Launch(
                len(launches),
                event.name,
                event.signature,
                event.symbol,
                language=event.language,
                opcodes=event.opcodes,
            )
            launches.append(complete(launch, event.values, metrics))

    def job(place: ncu_reader.ReportPlace) -> Call[str]:
        return ncu_reader.launches(place, [*names.FIXED, *metrics], names.FAMILIES, file.host.languages)

    partial = _ask(file, job, take, task)
    if partial and all(launch.details for launch in launches):
        raise InputError(f"{file.location} is truncated, and no launch survives: {partial}.", _COPY_AGAIN)
    partial = partial and f"The file is truncated or damaged: {partial}."
    return Report(file.location, "nvidia", METHOD, tuple(launches), partial=partial)


def details(
    file: ReportFile, indices: Sequence[int], disassemble: bool, task: Task
) -> Iterator[tuple[int, Details]]:
    found: list[tuple[int, Details]] = []

    def take(event: Event) -> None:
        if isinstance(event, ncu_reader.DetailsRead):
            read = Details(
                event.metrics,
                tuple(map(_rule, event.rules)),
                tuple(instructions.read_instructions(event.instructions, event.counts)),
                {path: decode_text(data) for path, data in event.sources.items()},
                disassemble,
                instructions.LANGUAGES,
            )
            found.append((event.index, read))

    _ask(
        file,
        lambda place: ncu_reader.details(place, list(indices), instructions.COUNTED, disassemble),
        take,
        task,
    )
    return iter(found)


def plain_message(text: str) -> str:
    return _MARKUP.sub(lambda match: match[1] or match[2] or "", text).strip()


def _rule(record: ncu_reader.Rule) -> RuleResult:
    gain, scope = record.estimate, _ESTIMATES.get(record.estimate_kind)
    return RuleResult(
        record.rule,
        _MESSAGE_KINDS[record.kind] if 0 <= record.kind < len(_MESSAGE_KINDS) else "note",
        record.title or record.rule,
        plain_message(record.message),
        f"{gain:.0f}% {scope}" if scope and gain is not None and math.isfinite(gain) else "",
    )


def _refuse_impostor(file: ReportFile) -> None:
    """The library loads any of these as a report of no launches."""
    path, head = file.location, file.probe.head
    if not head:
        raise InputError(f"{path} is empty.", "The capture or the copy failed. Make it again.")
    if head.removeprefix(b"\xef\xbb\xbf").startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the report.", "Fetch it with `git lfs pull`.")
    if MAGIC.startswith(head):
        raise InputError(f"{path} is truncated inside its header.", _COPY_AGAIN)
    if not head.startswith((MAGIC, ZSTD_MAGIC)):
        what = "it lacks the NVR signature" if b"\0" in head else "it is a text file"
        raise InputError(
            f"{path} is not an Nsight Compute report: {what}.",
            "Write one with `ncu -o NAME PROGRAM`, or unpack this file if it is an archive.",
        )
    if file.probe.size > SIZE_LIMIT:
        raise InputError(f"{path} is larger than the limit of {format_bytes(SIZE_LIMIT)}.")


def _ask(
    file: ReportFile, job: Callable[[ncu_reader.ReportPlace], Call[Result]], take: EventListener, task: Task
) -> Result:
    """Runs the job with the first host and interpreter that has the library."""
    looked_in: list[str] = []
    for host in (file.host, *file.helpers):
        path = _place(file, host, task)
        for python in _interpreters(host):
            call = job(ncu_reader.ReportPlace(path, host.tool_paths.get("ncu"), host.scratch(task)))
            try:
                runtime = Runtime(python, _WARM)
                return host.call(call, task=task, on_event=take, runtime=runtime, timeout=_TIME_LIMIT_SECONDS)
            except UnavailableError as error:
                looked_in += [f"{host.name}: {place}" for place in error.looked_in or (error.cause,)]
            except JobCrashedError as error:
                cause = f"{file.location} is damaged: NVIDIA's library crashed on it."
                raise InputError(cause, _COPY_AGAIN) from error
    raise UnavailableError(
        f"Reading {file.location.name} needs NVIDIA's ncu_report library, which was not found.",
        "Install it with `pip install ncu-report`, or install Nsight Compute. An export from "
        "`ncu -i REPORT --page raw --csv` opens with neither.",
        tuple(dict.fromkeys(looked_in)),
    )


def _interpreters(host: Host) -> Iterator[str | None]:
    yield None
    try:
        if not (found := host.interpreter()).sites:
            yield found.path
    except UnavailableError:
        return


def _place(file: ReportFile, host: Host, task: Task) -> str:
    """The report's path on `host`, copied there if need be."""
    if host is file.host:
        return file.probe.path
    local = file.host.fetch(file.probe.path, task)
    if host.is_local:
        return str(local)
    data = read_bytes(local)
    copy = f"{host.scratch(task)}/{hashlib.sha256(data).hexdigest()[:16]}.ncu-rep"
    if host.stamps([copy]) == [None]:
        host.write(copy, data, None)
    return copy
