"""The tensors in an AI Core's exception dump."""

import numpy as np

from ktui.hosts.host import Host
from ktui.model.task import Task
from ktui.vendors.ascend.onhost import crash_dump
from ktui.vendors.features.crash_dump import CrashDump, DumpedRun, DumpedTensor, DumpRequest

_SECONDS = 1800
_ALIASES = {"float": "float32", "double": "float64", "half": "float16", "bool": "uint8"}


def _decode(record: crash_dump.RawTensor) -> DumpedTensor:
    """A type that numpy lacks is shown as its bytes."""
    name = record.dtype.lower().removeprefix("dt_")
    stored = "uint16" if name in ("bfloat16", "bf16") else _ALIASES.get(name, name)
    if not (stored.startswith(("float", "int", "uint")) and stored in np.sctypeDict):
        stored, name = "uint8", f"{name} (bytes)"
    dtype = np.dtype(stored).newbyteorder("<")
    values = np.frombuffer(record.head, dtype, len(record.head) // dtype.itemsize)
    if name in ("bfloat16", "bf16"):
        values = (values.astype(np.uint32) << 16).view(np.float32)
    return DumpedTensor(record.role, record.index, name, record.size // dtype.itemsize, values.tolist())


class ExceptionDump(CrashDump):
    def run(self, host: Host, request: DumpRequest, task: Task) -> DumpedRun:
        # As Python, since JSON would turn a tuple into a list.
        settings = repr((dict(request.overrides), request.kernel))
        call = crash_dump.run(
            request.python, list(request.argv), request.cwd, dict(request.env), settings, host.scratch(task)
        )
        done = host.call(call, task=task, timeout=_SECONDS)
        return DumpedRun(done.status, done.log, tuple(map(_decode, done.tensors)))


FEATURE = ExceptionDump
