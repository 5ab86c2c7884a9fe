"""Finds the host's Python that has a kernel language."""

import contextlib
import functools
import glob
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ktui.model.language import Language
from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext, JobError

Candidate = tuple[str, str]
"""A path, and where it came from."""

_PROBE_SECONDS = 20
_SHELL_SECONDS = 10
_AT_ONCE = 8
_MARK = "ktui-python="
_PROBE = (
    "import sys;sys.path[:]=filter(None,sys.path);import importlib.util as u,json;"
    f"print('{_MARK}'+json.dumps([sys.version_info[:3],[m for m in sys.argv[1:] if u.find_spec(m)]]))"
)
# The origins of the interpreters that the user's own settings name, and that may so be run at any time.
_NAMED = ("the config", "your choice", "the active environment", "PATH", "ktui's own", "the login shell")
_INSTALLED_AS = ("{}", "{}.py", "{}-*")
OLDEST_PYTHON = (3, 10)
_CONDA_ROOTS = ("~/*conda*", "~/*forge*", "~/*mamba*", "~/.conda", "~/.local/share/mamba", "/opt/*conda*")
_VENVS = ("~/.venv", "~/*env*", "~/.virtualenvs/*", "~/.venvs/*", "~/*envs/*", "~/*/.venv", "~/*/venv")
_OTHER_PLACES = ("~/*/*/.venv", "~/.pyenv/versions/*", "/opt/*env*", "/workspace/.venv", "/workspace/*/.venv")


@dataclass(frozen=True)
class Interpreter:
    path: str
    origin: str
    sites: tuple[str, ...] = ()
    """Its folders of packages, if it has only been looked at and must not be run."""
    version: tuple[int, ...] = ()
    languages: tuple[str, ...] = ()
    """The titles of the kernel languages that it has. Like `version`, it is empty until it is examined."""


@job
def find(
    context: JobContext,
    languages: Sequence[Language],
    near: str | None,
    picked: str | None,
    last: str | None,
    script: str | None = None,
) -> Interpreter:
    """`picked` is the user's choice, and `last` what the search found before.

    `near` is the folder of a script that is about to run. Without one, nothing that the search finds in a
    folder is run: its files are looked at, and the result has its `sites`.

    Torch brings a language along, so the first Python with any language may lack the one that `script` uses.
    """
    tried: list[str] = []
    second_best = None
    from ktui.worker.jobs.imports import languages_of  # Late, since every start loads this module.

    needed = functools.cache(lambda: {one.title for one in languages_of(script, languages)})
    for path, origin in _distinct(_candidates(near or ".", picked, last)):
        found = Interpreter(path, origin)
        if origin == "your choice":
            return found
        if near is not None or origin in _NAMED:
            found = _finish(found, _begin(path, languages), languages)
        else:
            found = _look_at(found, languages)
        if found.languages and found.version >= OLDEST_PYTHON:
            if len(found.languages) == len(languages) or needed() <= set(found.languages):
                return found
            second_best = second_best or found
        tried.append(f"{path} (too old)" if found.languages else path)
    if second_best:
        return second_best
    titles = " or ".join(language.title for language in languages)
    next_step = (
        f"Run `pip install {languages[0].modules[0]} torch`, or name an interpreter with --python or the "
        "host picker."
    )
    raise JobError("unavailable", f"No Python with {titles} was found.", next_step, tuple(tried))


@job
def survey(
    context: JobContext, languages: Sequence[Language], near: str, picked: str | None, configured: str | None
) -> list[Interpreter]:
    """Returns every interpreter that is new enough. Those with a kernel language come first."""
    first = [(os.path.expanduser(configured), "the config")] if configured else []
    candidates = [Interpreter(*one) for one in _distinct([*first, *_candidates(near, picked, None)])]
    found: list[Interpreter] = []
    for start in range(0, len(candidates), _AT_ONCE):
        context.progress("Looking for interpreters", start / len(candidates))
        batch = candidates[start : start + _AT_ONCE]
        running = {one: _begin(one.path, languages) for one in batch if one.origin in _NAMED}
        for one in batch:
            found.append(
                _finish(one, running[one], languages) if one in running else _look_at(one, languages)
            )
    return sorted((one for one in found if one.version >= OLDEST_PYTHON), key=lambda one: not one.languages)


@job
def examine(context: JobContext, path: str) -> Interpreter:
    """`path` is an interpreter, or the folder of an environment."""
    path = os.path.expanduser(path)
    path = os.path.abspath(_python_of(path) if os.path.isdir(path) else shutil.which(path) or path)
    return _finish(Interpreter(path, "your choice"), _begin(path, ()), ())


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


def _begin(path: str, languages: Sequence[Language]) -> "subprocess.Popen[bytes] | None":
    argv = [path, "-c", _PROBE, *(language.modules[0] for language in languages)]
    with contextlib.suppress(OSError):
        return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return None


def _finish(
    candidate: Interpreter, probe: "subprocess.Popen[bytes] | None", languages: Sequence[Language]
) -> Interpreter:
    version, modules = [], []
    if probe:
        with contextlib.suppress(subprocess.TimeoutExpired, ValueError):
            version, modules = json.loads(_marked_line(probe.communicate(timeout=_PROBE_SECONDS)[0]))
        probe.kill()
    titles = tuple(language.title for language in languages if language.modules[0] in modules)
    return replace(candidate, version=tuple(version), languages=titles)


def _look_at(candidate: Interpreter, languages: Sequence[Language]) -> Interpreter:
    """Reads what an environment's folders say of it."""
    root = glob.escape(os.path.dirname(os.path.dirname(candidate.path)))
    sites = sorted(glob.glob(f"{root}/lib/python3.*/site-packages"), key=_version_in)[-1:]

    def has(module: str) -> bool:
        return any(
            glob.glob(f"{glob.escape(site)}/{name.format(module)}")
            for site in sites
            for name in _INSTALLED_AS
        )

    titles = tuple(language.title for language in languages if has(language.modules[0]))
    version = _recorded_version(candidate.path) or (_version_in(sites[0]) if sites else [])
    return replace(candidate, sites=tuple(sites), version=tuple(version), languages=titles)


def _recorded_version(path: str) -> list[int]:
    """A venv's, with its patch level, which the names of its folders lack."""
    settings = os.path.join(os.path.dirname(os.path.dirname(path)), "pyvenv.cfg")
    with contextlib.suppress(OSError, ValueError), open(settings) as file:
        if found := re.search(r"^version(?:_info)? *= *(\d+)\.(\d+)\.(\d+)", file.read(), re.MULTILINE):
            return [int(number) for number in found.groups()]
    return []


def _version_in(site: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", os.path.basename(os.path.dirname(site)))]


def _marked_line(output: bytes) -> str:
    _, mark, rest = os.fsdecode(output).rpartition(_MARK)
    return rest.partition("\n")[0].strip() if mark else ""
