"""The jobs that run a script. TileLang is imported only once the environment is right."""

import contextlib
import gc
import importlib
import json
import os
import sys
from collections.abc import Callable
from typing import Any

from ktui.worker.core.context import JobContext, JobError
from ktui.worker.run.script import EnvironmentChanged
from ktui.worker.tilelang.request import Request

# A job that follows another at once would only be held up by a rehearsal.
_PAUSE_SECONDS = 0.25
_LOADED_LATE = ("tvm.contrib.tvmjs", "tvm.contrib.tar", "ktui.worker.tilelang.tuning.diagnosis")


def warm() -> None:
    """Loads, without touching a device, whatever a run would otherwise load each time."""
    # Without this, importing TileLang starts the driver, which no fork can then use.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    os.environ.setdefault("TILELANG_PRINT_ON_COMPILATION", "0")
    try:
        for module in ("torch", "tilelang", "numpy.testing", "argparse", "ktui.worker.tilelang.driver"):
            importlib.import_module(module)
    except ImportError as error:
        next_step = "Install TileLang 0.1.15 or 0.1.16 and torch there, or name another Python with --python."
        raise JobError("unavailable", f"{sys.executable} cannot run kernels: {error}.", next_step) from error
    for module in _LOADED_LATE:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    torch = sys.modules["torch"]
    # The first operation on a tensor without values loads a second's worth of Python.
    shaped = torch.empty(2, 2, device="meta")
    torch.relu(shaped @ shaped + shaped).half().float()
    # That made an empty cache folder among the temporary files, which torch makes again if it needs one.
    with contextlib.suppress(KeyError, OSError):
        os.rmdir(os.environ["TORCHINDUCTOR_CACHE_DIR"])
    gc.freeze()


def prepare(job_comes: Callable[[float], bool], target: str | dict[str, str], on_device: bool) -> None:
    """Does what it can of the next run while the user is still typing."""
    if on_device:
        _prepare_device()
    if not job_comes(_PAUSE_SECONDS):
        from ktui.worker.tilelang.rehearsal import rehearse

        rehearse(target, lambda: job_comes(0))


def _prepare_device() -> None:
    """Pays for the device's context and libraries."""
    torch = sys.modules["torch"]
    from ktui.worker.run import comparing, timing

    for dtype in (torch.float16, torch.float32):
        tile = torch.randn(256, 256, device="cuda", dtype=dtype)
        torch.testing.assert_close(torch.relu(tile @ tile).half(), torch.relu(tile @ tile).half())
        comparing.measure(tile, tile)
    timing.sample(lambda: None, 1)
    torch.cuda.empty_cache()


def run_script(context: JobContext, record: dict[str, Any]) -> dict[str, Any]:
    """Returns `{"environment": ...}` if it has to be asked again, in a fresh process with those variables."""
    request = Request.from_record(record)
    if request.cwd:
        os.chdir(request.cwd)
    if request.environment is not None:
        os.environ.update(request.environment)
        warm()
    with contextlib.suppress(AttributeError):
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    from ktui.worker.run.protection.guard import own_temporary_folder
    from ktui.worker.tilelang.driver import drive
    from ktui.worker.tilelang.run import ScriptRun

    try:
        with own_temporary_folder(request.scratch):
            return drive(ScriptRun(context, request))
    except EnvironmentChanged as changed:
        return {"environment": changed.variables}


def variables(context: JobContext, names: list[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


class _Standalone(JobContext):
    """With no caller to tell, failures go to stderr."""

    def __init__(self) -> None:
        self.failed = False

    def emit(self, event: str, /, **fields: Any) -> None:
        failure = fields if event == "script_failed" else fields.get("error")
        if failure:
            self.failed = True
            print(failure["detail"] or failure["message"], file=sys.stderr)


def main(payload: bytes) -> None:
    """Runs the request in the file that the second argument names, as a process of its own."""
    with open(sys.argv[2]) as file:
        record = json.load(file)
    context = _Standalone()
    run_script(context, record)
    sys.exit(context.failed)
