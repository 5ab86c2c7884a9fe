"""All that a run changes in Triton."""

import triton
import triton.testing
from triton import knobs

from ktui.languages.triton.onhost import absent, tracing
from ktui.languages.triton.onhost.capture import Capture
from ktui.model.run_events import Noted
from ktui.worker.run.patching import replaced, wrap
from ktui.worker.run.script_run import ScriptRun


def install(run: ScriptRun) -> None:
    tracing.adapt_bindings()
    Capture(run).install()
    if knobs.runtime.interpret:
        run.context.emit(Noted("TRITON_INTERPRET is ignored, since kernels have to be compiled."))
    # The script may read the variable, or set it later.
    with replaced(knobs, "propagate_env", False):
        knobs.runtime.interpret = False
    if run.request.mode == "device":
        for name in ("do_bench", "do_bench_cudagraph"):
            wrap(triton.testing, name, run.launches.benchmark, also_in="triton")
    else:
        absent.pretend(run)
