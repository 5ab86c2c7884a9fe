"""Builds a `Build` from what the host reports as a script runs."""

import re
from dataclasses import replace
from typing import Any

from ktui.model.errors import InputError, KtuiError
from ktui.model.kernel import Build, Failure, Stage
from ktui.model.script import Script
from ktui.workbench.kernel.kernel_events import KernelEvents
from ktui.workbench.kernel.planning import Plan
from ktui.workbench.kernel.verdict import settled
from ktui.worker.jobs.decoding import decode_text
from ktui.worker.run.limits import STEP_SECONDS

_FAULT_FRAME = re.compile(r'^  File "(.+)", line (\d+) in ', re.MULTILINE)
_FAULT_TIMEOUT = re.compile(r"^Timeout \(\d+:\d+:[\d.]+\)!", re.MULTILINE)
_QUIET_EVENTS = ("output", "pass_started", "pass_finished", "kernel", "versions", "source", "diverted")


class BuildEvents:
    def __init__(self, script: Script, plan: Plan) -> None:
        self._plan = plan
        self._kernels: list[KernelEvents] = []
        self._output: list[str] = []
        self._usage_error: InputError | None = None
        device = plan.placement.device if plan.request.mode == "device" else None
        self._build = Build(
            script,
            stubbed=device is None,
            host=plan.staged.host.name,
            device=device.name if device else None,
            python=f"{plan.interpreter.path} ({plan.interpreter.origin})",
        )

    @property
    def build(self) -> Build:
        output = self._plan.staged.unstage("".join(self._output))
        kernels = tuple(events.kernel for events in self._kernels)
        return settled(replace(self._build, kernels=kernels, output=output))

    def handles(self, event: str) -> bool:
        return hasattr(self, f"_on_{event}") or event in ("pass_started", "pass_finished")

    def take(self, event: str, fields: dict[str, Any]) -> bool:
        """Whether the change is one that a viewer would want to see now."""
        if event.startswith("pass_"):
            getattr(self._kernels[fields.pop("index")], event)(**fields)
        else:
            getattr(self, f"_on_{event}")(**fields)
        return event not in _QUIET_EVENTS

    def note(self, text: str) -> None:
        self._build = replace(self._build, notes=(*self._build.notes, text))

    def crashed(self, error: KtuiError) -> None:
        """The process died. The fault handler's traceback, in the output, has the line."""
        output, limit = "".join(self._output), self._plan.request.time_limit
        frames = [
            (self._plan.staged.original(file), int(line)) for file, line in _FAULT_FRAME.findall(output)
        ]
        file, line = next((frame for frame in frames if frame[0] in self._build.sources), (None, None))
        last = self._kernels[-1] if self._kernels else None
        pass_name = last.unfinished_pass if last and not last.kernel.error else None
        message = error.cause
        if _FAULT_TIMEOUT.search(output):
            stuck = f"{STEP_SECONDS} s in one pass" if pass_name else f"the time limit of {limit:g} s"
            message = f"Killed after {stuck}, in native code that did not return. Is this an endless loop?"
        failure = Failure(message, file, line, pass_name, output[-4000:])
        if last and pass_name:
            last.update(error=failure)
        else:
            self._build = replace(self._build, error=failure)

    def finish(self) -> Build:
        build = self.build
        if self._usage_error and not build.error:
            raise self._usage_error
        if build.error and "argparse.py" in build.error.detail and build.output.strip():
            complaint = f"{build.output.strip().splitlines()[-1]}\nThe script's own arguments follow `--`."
            build = replace(build, error=replace(build.error, message=complaint))
        stage: Stage = "built" if self._plan.request.mode == "compile" else "ran"
        return replace(build, stage=stage)

    def _failure(self, fields: dict[str, Any]) -> Failure:
        staged = self._plan.staged
        texts = {name: staged.unstage(fields[name]) for name in ("message", "detail")}
        return Failure(**{**fields, **texts, "file": fields["file"] and staged.original(fields["file"])})

    def _on_output(self, text: str) -> None:
        self._output.append(text)

    def _on_versions(self, **versions: str) -> None:
        self._build = replace(self._build, versions=versions)

    def _on_source(self, path: str, data: bytes) -> None:
        sources = {**self._build.sources, self._plan.staged.original(path): decode_text(data)}
        self._build = replace(self._build, sources=sources)

    def _on_note(self, text: str) -> None:
        self.note(text)

    def _on_stopped(self, text: str) -> None:
        if not self._build.stopped:
            self._build = replace(self._build, stopped=self._plan.staged.unstage(text))
            self.note(self._build.stopped)

    def _on_diverted(self, path: str, copy: str | None) -> None:
        path = self._plan.staged.original(path)
        if copy is None:
            self._build = replace(self._build, spared_files=(*self._build.spared_files, path))
        else:
            self._build = replace(self._build, diverted_files={**self._build.diverted_files, path: copy})

    def _on_withdrawn(self, kept: int) -> None:
        del self._kernels[kept:]

    def _on_kernel(self, **fields: Any) -> None:
        self._kernels.append(KernelEvents(fields, self._plan.staged.original))

    def _on_lowered(self, index: int, **fields: Any) -> None:
        self._kernels[index].lowered(**fields)

    def _on_update(self, index: int, **fields: Any) -> None:
        if "error" in fields:
            fields["error"] = self._failure(fields["error"])
        self._kernels[index].update(**fields)

    def _on_script_failed(self, **fields: Any) -> None:
        self._build = replace(self._build, error=self._failure(fields))

    def _on_bad_reference(self, reason: str) -> None:
        self._usage_error = InputError(
            reason, "--reference takes a function, FILE.py:NAME, or an expression."
        )

    def _on_script_ended(self, unused: list[str], skipped: bool) -> None:
        self._build = replace(self._build, stage="lowered", stubbed=self._build.stubbed or skipped)
        kernels, chosen = self.build.kernels, self._build.script.kernel
        if kernels and chosen and all(kernel.name != chosen for kernel in kernels):
            names = ", ".join(dict.fromkeys(kernel.name for kernel in kernels))
            self._usage_error = InputError(
                f"The script builds no kernel named {chosen}.", f"It builds {names}."
            )
        elif kernels and unused:
            names = (
                ", ".join(dict.fromkeys(name for kernel in kernels for name in kernel.arguments)) or "none"
            )
            cause = f"No jit function of the script has an argument {', '.join(unused)}."
            self._usage_error = InputError(cause, f"The arguments that can be set: {names}.")
