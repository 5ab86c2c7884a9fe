"""Finds programs on the host, and runs them to learn their versions."""

import glob
import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ktui.model.tools import Tool, ToolSpec
from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext
from ktui.worker.core.processes import describe_exit, kill_tree

_OUTPUT_LIMIT = 256 * 1024
_VARIABLE = re.compile(r"\$(\w+)")


@job
def locate(
    context: JobContext, spec: ToolSpec, configured: str | None, python: str | None, seconds: float
) -> Tool:
    """Each copy that is tried gets `seconds` to answer."""
    copies = _copies(spec, python)
    missing = Tool(spec.name, spec.vendor, "missing", install=spec.install, use=spec.use)

    def examine(path: str) -> Tool:
        return _examine(context, spec, replace(missing, path=path, origin=copies.get(path)), path, seconds)

    if configured:
        best = replace(examine(_expand(configured)), origin="the config", configured=True)
    elif spec.newest_wins and copies:
        with ThreadPoolExecutor() as pool:
            best = max(pool.map(examine, copies), key=_rank)
    else:
        best = missing
        for attempt in map(examine, copies):
            if attempt.found or best.status == "missing":
                best = attempt
            if best.found:
                break
    alternatives = tuple(path for path in copies if path != best.path)
    return replace(best, alternatives=alternatives, looked_in=tuple(_places(spec)))


@job
def check_configured(context: JobContext, spec: ToolSpec, configured: str) -> str | None:
    """The path in full, if there is such a tool. It is not run."""
    path = _expand(configured)
    return None if _unusable(spec, path) else path


def _expand(configured: str) -> str:
    path = os.path.expanduser(configured)
    if os.sep in path:
        return path
    on_path = (os.path.join(folder, path) for folder in _path_folders())
    return next(filter(os.path.isfile, on_path), path)


def _path_folders() -> list[str]:
    # A relative entry would let a project's folder name a program.
    return [folder for folder in os.get_exec_path() if os.path.isabs(folder)]


def _folders(spec: ToolSpec, python: str | None) -> Iterator[tuple[str, str]]:
    """Globs in the order of the search, each with its origin."""
    yield from ((glob.escape(folder), "PATH") for folder in _path_folders())
    for folder in spec.folders:
        variable = _VARIABLE.match(folder)
        if variable is None:
            yield os.path.expanduser(folder), "a usual place"
        else:
            for value in filter(os.path.isabs, os.environ.get(variable[1], "").split(os.pathsep)):
                yield glob.escape(value) + folder[variable.end() :], variable[0]
    sites = [glob.escape(site) for site in sys.path if site.endswith("-packages")]
    if python:
        prefix = glob.escape(os.path.dirname(os.path.dirname(os.path.expanduser(python))))
        sites.insert(0, os.path.join(prefix, "lib", "python3*", "*-packages"))
    yield from ((os.path.join(site, below), "a pip wheel") for site in sites for below in spec.wheel_folders)


def _copies(spec: ToolSpec, python: str | None) -> dict[str, str]:
    """The origin of each distinct file, in the order of the search."""
    by_identity: dict[str, tuple[str, str]] = {}
    for folder, origin in _folders(spec, python):
        for file in spec.files or [spec.name]:
            for path in sorted(glob.glob(os.path.join(folder, file)), key=_numbers, reverse=True):
                if not _unusable(spec, path):
                    by_identity.setdefault(os.path.realpath(path), (path, origin))
    return dict(by_identity.values())


def _places(spec: ToolSpec) -> list[str]:
    def mark_unset(folder: str) -> str:
        variable = _VARIABLE.match(folder)
        return f"{variable[0]} (not set)" if variable and not os.environ.get(variable[1]) else folder

    wheels = (f"site-packages/{folder}" for folder in spec.wheel_folders)
    return list(dict.fromkeys(["the config", "PATH", *map(mark_unset, spec.folders), *wheels]))


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d{1,9}", text)]


def _rank(attempt: Tool) -> tuple[bool, list[int]]:
    return attempt.found, _numbers(attempt.version or "")[:1]


def _unusable(spec: ToolSpec, path: str) -> str | None:
    if not os.path.exists(path):
        return "does not exist"
    if os.path.isdir(path):
        return "is a folder"
    return "is not executable" if spec.version_args and not os.access(path, os.X_OK) else None


def _examine(context: JobContext, spec: ToolSpec, tool: Tool, path: str, seconds: float) -> Tool:
    problem, text = _unusable(spec, path), ""
    if not problem and spec.version_args:
        problem, text = _run(context, [path, *spec.version_args], seconds)
    elif not problem:
        problem, text = _read(path)
    if problem:
        return replace(tool, status="broken", problem=f"{path} {problem.removesuffix('.')}.")
    if spec.must_print not in text:
        return replace(tool, status="missing", problem=f"{path} does not offer {spec.must_print}.")
    match = re.search(spec.version_pattern, text)
    return replace(tool, status="found", version=next(filter(None, match.groups()), None) if match else None)


def _read(path: str) -> tuple[str | None, str]:
    try:
        with open(path, "rb") as file:
            data = file.read(_OUTPUT_LIMIT)
    except OSError as error:
        return f"cannot be read: {error.strerror}", ""
    return None, os.path.basename(os.path.realpath(path)) if b"\0" in data else data.decode(errors="replace")


def _run(context: JobContext, argv: Sequence[str], seconds: float) -> tuple[str | None, str]:
    """What went wrong, if anything, and the output."""
    started = time.monotonic()
    try:
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        return f"cannot be run: {error.strerror}", ""
    log_ending = context.log_command(argv)
    assert process.stdout
    # Closed any sooner, it would kill a program that is still printing, which would pass for a crash.
    with process.stdout:
        text = _collect(process, started + seconds).decode(errors="replace")
        try:
            status = process.wait(max(0, started + seconds - time.monotonic()))
            last_line = text.strip().rpartition("\n")[2][:300]
            problem = describe_exit(status) + (f": {last_line}" if last_line else "") if status else None
        except subprocess.TimeoutExpired:
            kill_tree(process.pid)
            status, problem = -signal.SIGKILL.value, f"did not answer within {seconds:g} s"
    log_ending(status)
    return problem, text


def _collect(process: subprocess.Popen[bytes], deadline: float) -> bytes:
    """Stops when the program ends, though something that it left running may hold the pipe open."""
    assert process.stdout
    output = b""
    while time.monotonic() < deadline:
        ended = process.poll() is not None
        if select.select([process.stdout], [], [], 0 if ended else 0.1)[0]:
            if not (data := os.read(process.stdout.fileno(), 65536)):
                break
            output += data[: _OUTPUT_LIMIT - len(output)]
        elif ended:
            break
    return output
