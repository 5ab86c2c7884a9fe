"""Hooks Triton into a run, once the script imports it."""

import contextlib
import importlib
import os

from ktui.model.kernel import Failure
from ktui.model.run_events import Noted, ScriptFailed
from ktui.worker.run.frontend import Frontend
from ktui.worker.run.script_run import ScriptRun

TESTED_VERSIONS = ("3.6", "3.9")
_INTERPRET = "TRITON_INTERPRET"


class TritonFrontend(Frontend):
    waits_for_import = True

    def __init__(self) -> None:
        # With this set, Triton's own library would be made of functions that cannot be compiled.
        interprets = os.environ.pop(_INTERPRET, None)
        try:
            self._version = str(importlib.import_module("triton").__version__)
        finally:
            os.environ.update({} if interprets is None else {_INTERPRET: interprets})
        # What goes wrong here is for a script that uses Triton to hear of.
        with contextlib.suppress(Exception):
            importlib.import_module(f"{__package__}.hooks")

    @property
    def version(self) -> str:
        return self._version

    def install(self, run: ScriptRun) -> None:
        tested = " and ".join(TESTED_VERSIONS)
        try:
            importlib.import_module(f"{__package__}.hooks").install(run)
        except Exception as error:
            cause = f"ktui cannot hook Triton {self.version} ({error}). It is tested with {tested}."
            run.context.emit(ScriptFailed(Failure(cause)))
            run.stop("at its import of Triton")
        if ".".join(self.version.split(".")[:2]) not in TESTED_VERSIONS:
            run.context.emit(Noted(f"Triton {self.version} is tried as it is: ktui is tested with {tested}."))


FRONTEND = TritonFrontend
