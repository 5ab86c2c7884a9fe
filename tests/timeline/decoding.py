"""Raw traces for the stand-in decoder to replay, and their decoding inside this process."""

import copy
import functools
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

from ktui.vendors.amd.onhost import trace_decoder
from ktui.vendors.amd.traces import raw
from ktui.vendors.amd.traces.code_objects import CodeObjects
from ktui.vendors.features.traces import TracePart, TraceRequest
from ktui.workbench.bench import Bench
from tests.support import needs

GENERATION, OCCUPANCY, WAVE, INFO, REALTIME, HERTZ = 0, 1, 3, 4, 7, 8


def build_decoder(folder):
    library, source = folder / "librocprof-trace-decoder.so", Path(__file__).parent / "stand_in_decoder.c"
    subprocess.run([needs.tool("cc", "gcc"), "-shared", "-fPIC", source, "-o", library], check=True)
    return library


def records(kind, layout, *rows):
    return bytes([kind, len(rows)]) + b"".join(struct.pack(layout, *row) for row in rows)


def wave(begin, end, *instructions, slot=0):
    """An instruction is a category, a stall, a duration, a time, an address and a code object."""
    rows = (struct.pack("<IiqQQ", kind | stall << 8, *rest) for kind, stall, *rest in instructions)
    return struct.pack("<BB3B13xqq32x", WAVE, len(instructions), 1, 0, slot, begin, end) + b"".join(rows)


@functools.cache
def _setting():
    scratch = tempfile.TemporaryDirectory()
    folder = Path(scratch.name)
    shutil.copy(needs.SAMPLES / "saxpy.co", folder / "1_code_object_id_1.out")
    request = TraceRequest(TracePart("t", scratch.name, ("t_se0.att",)), Bench().host(), lambda *_: folder)
    return scratch, str(build_decoder(folder)), request, CodeObjects(request)


def entry():
    """The address of the kernel in code object 1."""
    return _setting()[-1]._open("1_code_object_id_1.out").kernels[0].address


def decode(data):
    """The job runs in this process, where a fuzzer can follow it."""
    _, library, request, shared = _setting()
    Path(request.part.folder, request.part.files[0]).write_bytes(b"replay" + data)
    code, events = copy.copy(shared), []
    code._places = {}
    context = SimpleNamespace(
        emit=events.append, ask=lambda asked: code.around(asked.code_object, asked.address)
    )

    def start(call, timeout):
        def follow(task, take):
            status = trace_decoder.decode.function(context, **call.params)
            for event in events:
                take(event)
            return status

        return SimpleNamespace(follow=follow)

    return raw._Decoding(TraceRequest(request.part, SimpleNamespace(start=start), None), library, code).run()
