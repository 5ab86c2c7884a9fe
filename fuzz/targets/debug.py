"""What a debugger answers, and the watches that a user types."""

import contextlib
import functools

from fuzz.target import Target
from ktui.analysis.debug.values import parse_value
from ktui.hosts.gdb import Gdb, Reply, parse_line
from ktui.model.assembly import SourceOptions
from ktui.model.debug import FORMATS, DebugState, Reading, Watch, WatchResult
from ktui.model.errors import KtuiError
from ktui.model.task import Task
from ktui.ui.panes.debug.code_lines import instruction_lines, source_lines
from ktui.ui.panes.debug.watch_lines import WatchLines
from ktui.vendors.amd.assembly.program import AmdProgram
from ktui.vendors.features.debugger import Debugger
from ktui.vendors.registry import features
from ktui.workbench.debug import records
from ktui.workbench.debug.watches import WatchReader

HOST = rb"""^done,reason="exited",exit-code="011",func="grow",addr="0x1139",fullname="/k.c",line="2"
^done,BreakpointTable={body=[bkpt={number="1",type="breakpoint",disp="keep",cond="n == 3",times="2",\
original-location="grow",locations=[{addr="0x1139",func="grow",fullname="/k.c",line="2"}]}]}
^done,asm_insns=[{address="0x1139",inst="s_mov_b32\ts0, 1"},{address="0x113d",inst="s_endpgm"}]
""".replace(b"\\\n", b"")

AMD = rb"""^done,threads=[{id="7",target-id="AMDGPU Wave 1:2:1:1 (3,0,0)/2",name="k",frame={func="k"}}]
^done,current-thread-id="7"
^done,threads=[{id="7",target-id="AMDGPU Wave 1:2:1:1 (3,0,0)/2"}]
^done,value="{0x30 <repeats 2 times>, -1}"
^done,value="0x5"
^done,value="1.5"
^done,value="4"
~"type = float\n"
^done
^done,value="-nan(0x400000)"
^error,msg="Lane 1 is inactive."
^done,value="2e-3"
"""

NVIDIA = rb"""^done,InfoCudaKernelsTable={body=[InfoCudaKernelsRow={kernel="0",device="0"}]}
^done,T={body=[{kernel="0",blockIdx="(1,0,0)",threadIdx="(32,0,0)",active_lanes_mask="0x00000001"}]}
^done,threads=[{id="1",name="app"}]
~"kernel 0, block (1,0,0), thread (32,0,0), device 0, sm 2, warp 1, lane 0\n"
^done
^done,T={body=[{lane="0",state="active",threadIdx="(32,0,0)"},{lane="1",state="divergent"}]}
^done,value="{__x = 15360}"
^done,value="2"
~"type = struct __half {\n"
^done
~"kernel 0, block (1,0,0), thread (32,0,0), device 0, sm 2, warp 1, lane 0\n"
^done
^done
^done,value="{__x = 15360}"
^done
^done,value="{__x = 0}"
"""

VALUES = [
    b"int32_t [64]\n256\n{0x30 <repeats 63 times>, -1}",
    b"float [2][2]\n16\n{{-inf, -nan(0x400000)}, {1.5e-07, 2}}",
    b"char\n1\n44 ','",
    b"float *\n8\n(float *) 0x10 <halves+4>",
    b"struct __nv_bfloat16 {\n2\n{__x = 16320}",
    b"bool\n1\ntrue",
]
WATCHES = [b"v15", b"s[s_base:s_base+1]", b"R[8:11]", b"vcc_lo", b"(TILE << 2) - 'a'", b'*out@16 + "\\"']


class Replay(Gdb):
    """Answers each command with the next result in a transcript, and with 1 after its end."""

    def __init__(self, transcript: bytes) -> None:
        self.timeout = 1
        self._records = map(parse_line, transcript.decode(errors="replace").split("\n"))

    def ask_all(self, commands, timeout=None):
        return [self._next_reply() for _ in commands]

    def _next_reply(self) -> Reply:
        console = ""
        for record in self._records:
            if record["type"] == "console":
                console += record["payload"]
            elif record["type"] == "result":
                return Reply(record["payload"] or {}, console, "no" if record["message"] == "error" else None)
        return Reply({"value": "1"})


def _draw(lines) -> None:
    lines.resize(80)
    for row in range(len(lines)):
        lines.gutter(row), lines.spans(row)


def _show(result: WatchResult, wave=None) -> None:
    _draw(WatchLines([Watch("x", shown_as) for shown_as in (None, *FORMATS)], {"x": result}, wave, []))


def _stop(gdb: Gdb) -> None:
    stop = gdb.ask("")
    records.reason_of(stop)
    breakpoints, instructions = records.breakpoints_of(gdb.ask("")), records.instructions_of(gdb.ask(""))
    state = DebugState("stopped", "", None, (records.frame_of(stop),), tuple(instructions), breakpoints)
    _draw(source_lines("/k.c", "int n;\nvoid grow() {}\n", state))
    if instructions:
        _draw(instruction_lines(state))


def _lanes(gdb: Gdb, debugger: Debugger) -> None:
    debugger.waves(gdb)
    wave, reader = debugger.current_wave(gdb), WatchReader(gdb, debugger)
    for _ in range(2):
        _show(reader.read("x", wave, str), wave)
        reader.moved_on()


def _answers(data: bytes) -> None:
    with contextlib.suppress(KtuiError):
        _stop(Replay(data))
    for debugger in features(Debugger):
        with contextlib.suppress(KtuiError):
            _lanes(Replay(data), debugger)


def _value(data: bytes) -> None:
    type_name, size, text = (*data.decode(errors="replace").split("\n", 2), "", "")[:3]
    value = parse_value(text, type_name, int(size) if size.isdecimal() and len(size) < 9 else None)
    _show(WatchResult((Reading("x", value),)))


@functools.cache
def _symbols() -> AmdProgram:
    return AmdProgram(".set s_base, 4\nTILE = 32\n", "k.s", SourceOptions(), lambda _: None, Task())


def _watch(data: bytes) -> None:
    for debugger in features(Debugger):
        WatchReader(Replay(b""), debugger).read(data.decode(errors="replace"), None, _symbols().resolve)


TARGETS = {
    "gdb-answers": Target(_answers, lambda: [HOST, AMD, NVIDIA]),
    "gdb-value": Target(_value, lambda: VALUES),
    "watch": Target(_watch, lambda: WATCHES),
}
