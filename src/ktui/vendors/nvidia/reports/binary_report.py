"""Reads `.ncu-rep` and `.ncu-repz` through NVIDIA's library, as a job on a host that has it."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ktui.hosts.host import Host
from ktui.hosts.job import Runtime
from ktui.model.errors import InputError, JobCrashedError, UnavailableError
from ktui.model.report import Details, Launch, Metric, Report, RuleResult
from ktui.model.task import Task
from ktui.model.text import format_bytes
from ktui.storage.files import read_bytes
from ktui.vendors.features.reports import ReportFile
from ktui.vendors.nvidia.onhost.ncu_framing import MAGIC, SIZE_LIMIT, ZSTD_MAGIC
from ktui.vendors.nvidia.reports import METHOD, instructions, names
from ktui.vendors.nvidia.reports.launch import complete
from ktui.worker.jobs.decoding import decode_text

_JOBS = "ktui.vendors.nvidia.onhost.ncu_reader"
_WARM = "ktui.vendors.nvidia.onhost.ncu_library:warm"
_TIME_LIMIT_SECONDS = 900
_MESSAGE_KINDS = ("note", "ok", "optimization", "warning", "error")
_ESTIMATES = {1: "of this unit's work", 2: "of the kernel's time"}
_MARKUP = re.compile(r"@url:([^:@]*):[^@]*@|@(?:section|metric|source|table):(?:[^:@]*:)?([^@]*)@")
_COPY_AGAIN = "Copy it again from where it was captured, and compare the sizes."


def read(file: ReportFile, metrics: Sequence[str], task: Task) -> Report:
    _refuse_impostor(file)
    launches: list[Launch] = []
    partial = ""
    params = {"wanted": [*names.FIXED, *metrics], "families": names.FAMILIES}
    for event, fields in _ask(file, "launches", params, task):
        if event == "result":
            partial = fields["value"]
        elif event == "damaged":
            launches.append(Launch(len(launches), "(damaged)", failed=True, details=Details()))
        elif event == "launch":
            values = fields.pop("values")
            launches.append(complete(Launch(len(launches), **fields), values, metrics))
    if partial and all(launch.details for launch in launches):
        raise InputError(f"{file.location} is truncated, and no launch survives: {partial}.", _COPY_AGAIN)
    partial = partial and f"The file is truncated or damaged: {partial}."
    return Report(file.location, "nvidia", METHOD, tuple(launches), partial=partial)


def details(
    file: ReportFile, indices: Sequence[int], disassemble: bool, task: Task
) -> Iterator[tuple[int, Details]]:
    params = {"indices": list(indices), "per_instruction": instructions.COUNTED, "disassemble": disassemble}
    for event, fields in _ask(file, "details", params, task):
        if event == "details":
            found = Details(
                {name: Metric(*described) for name, described in fields["metrics"].items()},
                tuple(map(_rule, fields["rules"])),
                tuple(instructions.read_instructions(fields["instructions"], fields["counts"])),
                {path: decode_text(data) for path, data in fields["sources"].items()},
                disassemble,
                instructions.LANGUAGES,
            )
            yield fields["index"], found


def plain_message(text: str) -> str:
    return _MARKUP.sub(lambda match: match[1] or match[2] or "", text).strip()


def _rule(record: Mapping[str, Any]) -> RuleResult:
    gain, scope = record["estimate"], _ESTIMATES.get(record["estimate_kind"])
    return RuleResult(
        record["rule"],
        _MESSAGE_KINDS[record["kind"]] if 0 <= record["kind"] < len(_MESSAGE_KINDS) else "note",
        record["title"] or record["rule"],
        plain_message(record["message"]),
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
    file: ReportFile, job: str, params: Mapping[str, Any], task: Task
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The events of the job, from the first host and interpreter that has the library."""
    looked_in: list[str] = []
    for host in (file.host, *file.helpers):
        path = _place(file, host, task)
        for python in _interpreters(host):
            shared = {"path": path, "ncu": host.tool_paths.get("ncu"), "scratch": host.scratch(task)}
            try:
                yield from _events(host, job, {**shared, **params}, Runtime(python, _WARM), task)
                return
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


def _events(
    host: Host, job: str, params: Mapping[str, Any], runtime: Runtime, task: Task
) -> Iterator[tuple[str, dict[str, Any]]]:
    running = host.start(f"{_JOBS}:{job}", params, runtime=runtime, timeout=_TIME_LIMIT_SECONDS)
    try:
        with task.stopping_with(running.cancel):
            for event, fields in running.events():
                if event == "progress":
                    task.report(**fields)
                else:
                    yield event, fields
    except BaseException:
        running.cancel()
        raise
    yield "result", {"value": running.result}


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
