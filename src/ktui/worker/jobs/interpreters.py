"""Finds the host's Python that has TileLang."""

import contextlib
import glob
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ktui.worker.core.context import JobContext, JobError

Candidate = tuple[str, str]
"""A path, and where it came from."""

_PROBE_SECONDS = 20
_SHELL_SECONDS = 10
_AT_ONCE = 8
_MARK = "ktui-python="
_PROBE = (
    "import sys;sys.path[:]=filter(None,sys.path);import importlib.util as u,json;"
    f"print('{_MARK}'+json.dumps([sys.version_info[:3],bool(u.find_spec('tilelang'))]))"
)
# The origins of the interpreters that the user's own settings name, and that may so be run at any time.
_NAMED = ("the config", "your choice", "the active environment", "PATH", "ktui's own", "the login shell")
_INSTALLED_AS = ("tilelang", "tilelang.py", "tilelang-*")
_CONDA_ROOTS = ("~/*conda*", "~/*forge*", "~/*mamba*", "~/.conda", "~/.local/share/mamba", "/opt/*conda*")
_VENVS = ("~/.venv", "~/*env*", "~/.virtualenvs/*", "~/.venvs/*", "~/*envs/*", "~/*/.venv", "~/*/venv")
_OTHER_PLACES = ("~/*/*/.venv", "~/.pyenv/versions/*", "/opt/*env*", "/workspace/.venv", "/workspace/*/.venv")


def find(
    context: JobContext, near: str | None, picked: str | None = None, last: str | None = None
) -> dict[str, Any]:
    """`picked` is the user's choice, and `last` what the search found before.

    `near` is the folder of a script that is about to run. Without one, nothing that the search finds in a
    folder is run: its files are looked at, and the result has its `sites`.
    """
    tried: list[str] = []
    for path, origin in _distinct(_candidates(near or ".", picked, last)):
        if origin == "your choice":
            return {"path": path, "origin": origin}
        found = _finish(_begin(path)) if near is not None or origin in _NAMED else _look_at(path)
        if _suits(found):
            return {"path": path, "origin": origin, "sites": found.get("sites", ())}
        tried.append(f"{path} (too old)" if found["tilelang"] else path)
    next_step = "Run `pip install tilelang torch`, or name an interpreter with --python or the host picker."
    raise JobError("unavailable", "No Python with TileLang was found.", next_step, tuple(tried))


def survey(
    context: JobContext, near: str, picked: str | None, configured: str | None
) -> list[dict[str, Any]]:
    """Every interpreter from 3.10 on, those with TileLang first."""
    first = [(os.path.expanduser(configured), "the config")] if configured else []
    candidates = list(_distinct([*first, *_candidates(near, picked, None)]))
    found: list[dict[str, Any]] = []
    for start in range(0, len(candidates), _AT_ONCE):
        context.progress("Looking for interpreters", start / len(candidates))
        batch = candidates[start : start + _AT_ONCE]
        running = {path: _begin(path) for path, origin in batch if origin in _NAMED}
        for path, origin in batch:
            facts = _finish(running[path]) if path in running else _look_at(path)
            found.append({"path": path, "origin": origin, **facts})
    return sorted((one for one in found if one["version"] >= [3, 10]), key=lambda one: not one["tilelang"])


def examine(context: JobContext, path: str) -> dict[str, Any]:
    """`path` is an interpreter, or the folder of an environment."""
    path = os.path.expanduser(path)
    path = os.path.abspath(_python_of(path) if os.path.isdir(path) else shutil.which(path) or path)
    return {"path": path, **_finish(_begin(path))}


def _candidates(near: str, picked: str | None, last: str | None) -> Iterator[Candidate]:
    if picked:
        yield os.path.expanduser(picked), "your choice"
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if os.environ.get(variable):
            yield _python_of(os.environ[variable]), "the active environment"
    for start in (near, "."):
        yield from _project_environments(start)
    for name in ("python", "python3"):
        if (path := shutil.which(name)) and os.path.isabs(path):
            yield path, "PATH"
    yield sys.executable, "ktui's own"
    if last:
        yield last, "found before"
    for root in (*_conda_environments(), *_matches(f"{root}/envs/*" for root in _CONDA_ROOTS)):
        yield _python_of(root), "a conda environment"
    for root in _matches(_CONDA_ROOTS):
        yield _python_of(root), "conda's base"
    for root in _matches((*_VENVS, *_OTHER_PLACES)):
        if _is_trusted(root):
            yield _python_of(root), "an environment on the host"
    if path := _login_shell_python():
        yield path, "the login shell"


def _project_environments(near: str) -> Iterator[Candidate]:
    with contextlib.suppress(OSError):
        folder = os.path.abspath(os.path.expanduser(near))
        while folder != os.path.dirname(folder):
            for name in (".venv", "venv"):
                if _is_trusted(os.path.join(folder, name)):
                    yield _python_of(os.path.join(folder, name)), f"the project's {name}"
            folder = os.path.dirname(folder)


def _is_trusted(environment: str) -> bool:
    """On a shared machine anyone can make `/tmp/.venv`."""
    with contextlib.suppress(OSError):
        return os.lstat(environment).st_uid in (0, os.getuid())
    return False


def _conda_environments() -> list[str]:
    with (
        contextlib.suppress(OSError, ValueError),
        open(os.path.expanduser("~/.conda/environments.txt")) as file,
    ):
        return [line for line in file.read().splitlines() if os.path.isabs(line)]
    return []


def _login_shell_python() -> str | None:
    """A remote command gets a bare PATH; `module load` and `conda activate` live in the login's."""
    if not (shell := os.environ.get("SHELL")):
        return None
    script = f"sh -c 'echo {_MARK}`command -v python || command -v python3`'\nexit\n"
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            [shell, "-l"] if shell.endswith("csh") else [shell, "-l", "-i"],
            input=script.encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=_SHELL_SECONDS,
            check=False,
        )
        return _marked_line(done.stdout)
    return None


def _python_of(environment: str) -> str:
    return os.path.join(environment, "bin", "python")


def _matches(patterns: Iterable[str]) -> Iterator[str]:
    for pattern in patterns:
        yield from sorted(glob.glob(os.path.expanduser(pattern)))


def _distinct(candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """Links count as one only within a folder: a venv's Python is a link to another environment's."""
    seen: set[tuple[str, str]] = set()
    for path, origin in candidates:
        identity = os.path.realpath(os.path.dirname(path)), os.path.realpath(path)
        if identity not in seen and os.path.isfile(path) and os.access(path, os.X_OK):
            seen.add(identity)
            yield path, origin


def _begin(path: str) -> "subprocess.Popen[bytes] | None":
    with contextlib.suppress(OSError):
        return subprocess.Popen([path, "-c", _PROBE], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return None


def _finish(probe: "subprocess.Popen[bytes] | None") -> dict[str, Any]:
    version, tilelang = [], False
    if probe:
        with contextlib.suppress(subprocess.TimeoutExpired, ValueError):
            version, tilelang = json.loads(_marked_line(probe.communicate(timeout=_PROBE_SECONDS)[0]))
        probe.kill()
    return {"version": version, "tilelang": tilelang}


def _look_at(path: str) -> dict[str, Any]:
    """What an environment's folders say of it."""
    root = glob.escape(os.path.dirname(os.path.dirname(path)))
    sites = sorted(glob.glob(f"{root}/lib/python3.*/site-packages"), key=_version_in)[-1:]
    has_tilelang = any(glob.glob(f"{glob.escape(site)}/{name}") for site in sites for name in _INSTALLED_AS)
    version = _recorded_version(path) or (_version_in(sites[0]) if sites else [])
    return {"version": version, "tilelang": has_tilelang, "sites": sites}


def _recorded_version(path: str) -> list[int]:
    """A venv's, with its patch level, which the names of its folders lack."""
    settings = os.path.join(os.path.dirname(os.path.dirname(path)), "pyvenv.cfg")
    with contextlib.suppress(OSError, ValueError), open(settings) as file:
        if found := re.search(r"^version(?:_info)? *= *(\d+)\.(\d+)\.(\d+)", file.read(), re.MULTILINE):
            return [int(number) for number in found.groups()]
    return []


def _version_in(site: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", os.path.basename(os.path.dirname(site)))]


def _suits(found: dict[str, Any]) -> bool:
    return bool(found["tilelang"] and found["version"] >= [3, 10])


def _marked_line(output: bytes) -> str:
    _, mark, rest = os.fsdecode(output).rpartition(_MARK)
    return rest.partition("\n")[0].strip() if mark else ""
