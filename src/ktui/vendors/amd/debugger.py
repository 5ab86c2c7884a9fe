"""ROCgdb. A wave is one of its threads, and a vector register prints as an array of lanes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from ktui.analysis.debug.values import parse_value
from ktui.hosts.gdb import Gdb, Record, quoted
from ktui.model.debug import Wave
from ktui.vendors.amd.tools import ROCGDB
from ktui.vendors.features.debugger import LANE_LIMIT, Debugger, evaluation
from ktui.vendors.features.gdb_records import text_in

_WAVE = re.compile(r"AMDGPU Wave (?P<id>\S+)(?: (?P<group>\([^()]*\))/(?P<index>\S+))?")
_HALVES = {
    f"{pair}_{half}": f"(unsigned int) ((unsigned long long) ${pair} >> {shift})"
    for pair in ("vcc", "exec")
    for half, shift in (("lo", 0), ("hi", 32))
}


class RocGdb(Debugger):
    tool = ROCGDB
    unit = "wave"
    debugs_devices = True
    register_files: ClassVar[Mapping[str, str]] = {
        "s": "$s",
        "v": "$v",
        "a": "$a",
        "acc": "$a",
        "ttmp": "$ttmp",
    }
    named_registers: ClassVar[Mapping[str, str]] = {
        **{name: f"${name}" for name in ("exec", "vcc", "m0", "pc", "mode", "status")},
        # SCC is no register of its own: it is bit 0 of STATUS, and from gfx12 bit 9 of STATE_PRIV.
        "scc": "($_isvoid($state_priv) ? $status & 1 : $state_priv >> 9 & 1)",
        **_HALVES,
    }

    def stop_at_first_kernel(self, gdb: Gdb, kernels: Sequence[str]) -> None:
        for kernel in kernels:
            gdb.ask(f"-break-insert -f {quoted(kernel)}")
        if not kernels:
            super().stop_at_first_kernel(gdb, kernels)

    def waves(self, gdb: Gdb) -> list[Wave]:
        return sorted(super().waves(gdb), key=lambda wave: not wave.label.startswith(self.unit))

    def current_wave(self, gdb: Gdb) -> Wave | None:
        wave = super().current_wave(gdb)
        first_register, exec_mask = gdb.ask_all([evaluation("$v0"), evaluation("$exec")])
        vector = parse_value(text_in(first_register.fields, "value")).bits
        mask = parse_value(text_in(exec_mask.fields, "value"), total_bytes=8).bits
        if wave is None or not 2 <= len(vector) <= LANE_LIMIT or not mask:
            return wave
        lanes = tuple(range(len(vector)))
        return replace(
            wave, lanes=lanes, active=frozenset(lane for lane in lanes if (mask[0] or 0) >> lane & 1)
        )

    def read_lanes(self, gdb: Gdb, wave: Wave, expressions: Sequence[str]) -> list[list[str | None]]:
        commands = [
            evaluation(expression, f"--thread {wave.id} --lane {lane} --frame {wave.level} ")
            for lane in wave.lanes
            for expression in expressions
        ]
        replies = iter(gdb.ask_all(commands))
        return [[text_in(next(replies).fields, "value") or None for _ in expressions] for _ in wave.lanes]

    def wave_of(self, thread: Record) -> Wave:
        wave = super().wave_of(thread)
        match = _WAVE.match(text_in(thread, "target-id"))
        if match is None:
            return wave
        place = f"{match['index']} of workgroup {match['group']}" if match["group"] else match["id"]
        return replace(wave, label=f"wave {place}", detail=f"thread {wave.id} {wave.detail}")


FEATURE = RocGdb
