"""Records a thread trace with `rocprofv3 --att`."""

import posixpath
import re
import secrets

from ktui.hosts.host import Host
from ktui.hosts.tools import require_tool
from ktui.model.errors import InputError, SubjectError, UnavailableError
from ktui.vendors.amd.tools import ROCPROFV3, TRACE_DECODER
from ktui.vendors.amd.traces.file_names import INDEX, RAW_FILE
from ktui.vendors.features.trace_capture import CaptureRequest, Recorded, Setting, TraceCapture
from ktui.worker.jobs import files

_MIB = 2**20
_NUMBERS = {
    "cu": ("--att-target-cu", 0, 15, 1),
    "simd": ("--att-simd-select", 0, 15, 1),
    "engines": ("--att-shader-engine-mask", 1, 2**32 - 1, 1),
    "buffer": ("--att-buffer-size", 1, 2048, _MIB),
}
_DATA_LOST = re.compile(r"data lost|buffer (?:is )?full", re.IGNORECASE)
_SHOWN_LINES = 12


class Rocprofv3(TraceCapture):
    settings = (
        Setting("filter", "Kernel filter", "a regular expression; empty for the script's own kernels"),
        Setting("cu", "Target CU", "0 to 15; empty for 1"),
        Setting("simd", "SIMD", "a mask on gfx9, a number on later GPUs; empty for rocprofv3's choice"),
        Setting("engines", "Shader engines", "a mask; empty for 0x1"),
        Setting("buffer", "Buffer, MiB", "1 to 2048; empty for rocprofv3's choice"),
        Setting("decoder", "Decoder folder", "empty for that of the host's ROCm"),
    )

    def capture(self, request: CaptureRequest) -> Recorded:
        options = [
            word
            for name in _NUMBERS
            if name in request.settings
            for word in _option(name, request.settings[name])
        ]
        host, task = request.host, request.task
        profiler = require_tool(host, ROCPROFV3, task)
        decoder = request.settings.get("decoder") or posixpath.dirname(
            require_tool(host, TRACE_DECODER, task)
        )
        folder = posixpath.join(host.scratch(task), f"att-{secrets.token_hex(4)}")
        pattern = request.settings.get("filter") or rf"({request.symbol_suffix or '.'})(\.kd)?$"
        task.report("Recording with rocprofv3")
        options += ["--att-library-path", decoder, "--kernel-include-regex", pattern, "-d", folder]
        done = request.run_under([profiler, "--att", *options, "--"])
        output = done.text + done.error_text
        tail = "\n".join(output.splitlines()[-_SHOWN_LINES:])
        if done.status and "unrecognized arguments" in output:
            raise UnavailableError(
                "This rocprofv3 cannot record thread traces.", f"Install ROCm 7 or newer.\n{tail}"
            )
        if not done.status and not _holds_trace(host, folder):
            raise InputError(
                f"rocprofv3 recorded no trace: no kernel matched {pattern!r}.", "Change the kernel filter."
            )
        if done.status:
            raise SubjectError(f"rocprofv3 ended with status {done.status}.", tail)
        lost = "rocprofv3 lost trace data. Capture again with a larger buffer or fewer SIMDs."
        return Recorded(folder, (lost,) if _DATA_LOST.search(output) else ())


def _holds_trace(host: Host, folder: str) -> bool:
    """rocprofv3 writes every code object that the program loads, even if no kernel matches."""
    if host.stamps([folder]) == [None]:
        return False
    names = (posixpath.basename(entry) for entry in host.call(files.probe(folder, 50_000, 4)).entries)
    return any(name == INDEX or RAW_FILE.fullmatch(name) for name in names)


def _option(name: str, text: str) -> list[str]:
    flag, low, high, scale = _NUMBERS[name]
    try:
        value = int(text, 0)
    except ValueError:
        value = low - 1
    if not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high}, not {text!r}.")
    return [flag, hex(value) if name in ("simd", "engines") else str(value * scale)]


FEATURE = Rocprofv3
