"""Hooks Triton into a run, but only once the script imports it, so that no other script feels it."""

import contextlib
import functools
import importlib
import os
from collections.abc import Callable
from typing import Any

import torch

from ktui.languages.triton.onhost.versions import TESTED_VERSIONS, is_tested
from ktui.model.kernel import Failure
from ktui.model.request import TargetSpec
from ktui.model.run_events import Noted, ScriptFailed
from ktui.worker.run.frontend import Frontend
from ktui.worker.run.patching import wrap
from ktui.worker.run.script_run import ScriptRun

_INTERPRET = "TRITON_INTERPRET"


class TritonFrontend(Frontend):
    def __init__(self) -> None:
        # Torch imports Triton anyway. With this set, its library's functions could not be compiled.
        interprets = os.environ.pop(_INTERPRET, None)
        try:
            self._triton = importlib.import_module("triton")
        finally:
            os.environ.update({} if interprets is None else {_INTERPRET: interprets})

    @property
    def version(self) -> str:
        return str(self._triton.__version__)

    def install(self, run: ScriptRun) -> None:
        hook = functools.cache(lambda: self._hook(run))
        run.script.on_import("triton", hook)

        @functools.cache
        def watch_inductor() -> None:
            # A torch that is built otherwise only goes without the listing.
            with contextlib.suppress(ImportError, AttributeError):
                importlib.import_module(f"{__package__}.inductor").Generated(run, hook).install()

        def compile(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            watch_inductor()
            return original(*args, **kwargs)

        if run.request.mode == "device" and not run.request.is_wrapped:
            wrap(torch, "compile", compile)

    def warm_up(self, target: TargetSpec, is_interrupted: Callable[[], bool]) -> None:
        """The hooks load only now, when nobody waits. What goes wrong is for `install` to report."""
        if not is_interrupted():
            with contextlib.suppress(Exception):
                importlib.import_module(f"{__package__}.hooks")

    def _hook(self, run: ScriptRun) -> None:
        try:
            importlib.import_module(f"{__package__}.hooks").install(run)
        except Exception as error:
            cause = f"ktui cannot hook Triton {self.version} ({error}). It is tested with {TESTED_VERSIONS}."
            run.context.emit(ScriptFailed(Failure(cause)))
            run.stop("at its import of Triton")
        if not is_tested(self.version):
            run.context.emit(
                Noted(f"Triton {self.version} is tried, but ktui is tested with {TESTED_VERSIONS}.")
            )


FRONTEND = TritonFrontend
