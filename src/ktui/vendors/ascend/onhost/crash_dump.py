"""Runs a script with the exception dump on, and has CANN split the dump into tensors."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext, JobError
from ktui.worker.jobs.commands import run_logged

HEAD_BYTES = 2**18

_NO_SWITCH = 97
_TENSOR = re.compile(r".*\.(?P<role>input|output|workspace)\.(?P<index>\d{1,6})\.(?P<dtype>\w+)\.bin")
_ORDER = ("input", "output", "workspace")

# TileLang-Ascend is another code base than the one that ktui's runner hooks, so this asks little of it.
_START = f"""\
import functools, inspect, os, runpy, sys
from math import inf, nan
log = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
os.dup2(log, 1); os.dup2(log, 2)
overrides, only = eval(sys.argv[2])
sys.argv = sys.argv[3:]
is_module = sys.argv[0] == "-m"
sys.path[0] = os.getcwd() if is_module else os.path.dirname(sys.argv[0])
import tilelang
switch = getattr(tilelang.PassConfigKey, "TL_ASCEND_EXCEPTION_DUMP", None) or sys.exit({_NO_SWITCH})
jit = sys.modules["tilelang.jit"]
build = jit.cached
def cached(*args, pass_configs=None, **options):
    return build(*args, pass_configs={{**(pass_configs or {{}}), switch: True}}, **options)
jit.cached = cached

class Overridden:
    def __init__(self, jitted, names, changes):
        self._jitted, self._names, self._changes = jitted, names, changes
    def _through(self, call, /, *args, **kwargs):
        given = dict(zip(self._names, args))
        rest = {{name: value for name, value in self._changes.items() if name not in given}}
        args = [*(self._changes.get(name, value) for name, value in given.items()), *args[len(given):]]
        return call(*args, **{{**kwargs, **rest}})
    def __call__(self, *args, **kwargs):
        return self._through(self._jitted, *args, **kwargs)
    def __getattr__(self, name):
        found = getattr(self._jitted, name)
        return functools.partial(self._through, found) if name in ("compile", "get_tir") else found

def overriding(decorate, function=None, /, **options):
    if function is None:
        return functools.partial(overriding, decorate(**options))
    jitted = decorate(function, **options)
    names = list(inspect.signature(function).parameters) if inspect.isfunction(function) else []
    changes = {{name: overrides[name] for name in names if name in overrides}}
    return Overridden(jitted, names, changes) if changes and only in (None, function.__name__) else jitted

if overrides:
    tilelang.jit = functools.partial(overriding, tilelang.jit)
if is_module:
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
else:
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


@dataclass(frozen=True)
class RawTensor:
    role: str
    index: int
    dtype: str
    size: int
    head: bytes


@dataclass(frozen=True)
class RawDump:
    status: int
    log: str
    tensors: list[RawTensor]


@job
def run(
    context: JobContext,
    python: str,
    argv: list[str],
    cwd: str | None,
    env: dict[str, str],
    settings: str,
    scratch: str,
) -> RawDump:
    """`settings` is the Python text of the overrides, and of the one jit function that they are for."""
    folder = Path(tempfile.mkdtemp(prefix="dump-", dir=scratch))
    log = str(folder / "output.log")
    # CANN reads these once, when torch is imported.
    switches = {
        "ASCEND_DUMP_PATH": str(folder),
        "ASCEND_DUMP_SCENE": "aic_err_brief_dump",
        "TL_PTO_DEBUG": "1",
    }
    context.progress("Running with the exception dump on")
    status = run_logged(
        context, [python, "-c", _START, log, settings, *argv], cwd=cwd, env={**env, **switches}
    ).returncode
    if status == _NO_SWITCH:
        next_step = "It needs TileLang-Ascend and CANN 9.3 or newer. Name that interpreter with --python."
        raise JobError("unavailable", f"The TileLang of {python} has no exception dump.", next_step)
    dumps = sorted(folder.glob("extra-info/data-dump/*/*.custom.*"), key=os.path.getmtime)
    return RawDump(status, log, _split(context, python, dumps[-1]) if dumps else [])


def _split(context: JobContext, python: str, dump: Path) -> list[RawTensor]:
    home = os.environ.get("ASCEND_HOME_PATH") or "/usr/local/Ascend/ascend-toolkit/latest"
    tool = os.path.join(home, "tools", "msaicerr", "msaicerr.py")
    if not os.path.isfile(tool):
        cause = f"The dump is in {dump}, but CANN's msaicerr.py was not found."
        raise JobError("unavailable", cause, "Set ASCEND_HOME_PATH to CANN's folder.", (tool,))
    parsed = dump.parent / "parsed"
    parsed.mkdir()
    done = run_logged(context, [python, tool, "-d", str(dump), "-out", str(parsed)], cwd=str(parsed))
    tensors = []
    for path in dump.parent.rglob("*.bin"):
        if name := _TENSOR.fullmatch(path.name):
            with open(path, "rb") as file:
                head = file.read(HEAD_BYTES)
            tensors.append(
                RawTensor(name["role"], int(name["index"]), name["dtype"], path.stat().st_size, head)
            )
    if not tensors:
        said = (done.stdout + done.stderr).decode(errors="replace").strip()[-400:]
        raise JobError("subject", f"msaicerr.py recovered no tensor from {dump}. {said}")
    return sorted(tensors, key=lambda tensor: (_ORDER.index(tensor.role), tensor.index))
