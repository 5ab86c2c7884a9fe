"""cuda-gdb. Its focus is one lane of one warp, so reading all lanes moves the focus through them."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from ktui.hosts.gdb import Gdb, Record
from ktui.model.debug import Wave
from ktui.vendors.features.debugger import Debugger, evaluation
from ktui.vendors.nvidia.tools import CUDA_GDB

_COORDINATE = re.compile(r"\b(kernel|block|thread|device|sm|warp|lane) (\d+|\([\d,]+\))")
_LISTING_PATIENCE = 3
"""Times the usual limit: a full device holds thousands of warps."""


class CudaGdb(Debugger):
    tool = CUDA_GDB
    unit = "warp"
    debugs_devices = True
    registers_are_whole = False
    register_files: ClassVar[Mapping[str, str]] = {prefix: f"${prefix}" for prefix in ("R", "UR", "P", "UP")}

    def stop_at_first_kernel(self, gdb: Gdb, kernels: Sequence[str]) -> None:
        gdb.console("set cuda break_on_launch application")

    def waves(self, gdb: Gdb) -> list[Wave]:
        rows: list[Record] = []
        for device in {kernel["device"] for kernel in _table(gdb.ask("-cuda-info-kernels"))}:
            rows += _table(gdb.ask(f"-cuda-info-warps device {device}", gdb.timeout * _LISTING_PATIENCE))
        rows.sort(key=lambda row: [_linear(row[key]) for key in ("kernel", "blockIdx", "threadIdx")])
        warps = [
            Wave(
                f"kernel {row['kernel']} block {row['blockIdx']} thread {row['threadIdx']}",
                f"block {row['blockIdx']} from thread {row['threadIdx']}",
                f"active {row['active_lanes_mask']}",
            )
            for row in rows
        ]
        return warps + super().waves(gdb)

    def current_wave(self, gdb: Gdb) -> Wave | None:
        focus = _focus(gdb)
        if not focus:
            return super().current_wave(gdb)
        lanes = _table(gdb.ask("-cuda-info-lanes"))
        first = lanes[0]["threadIdx"] if lanes else focus["thread"]
        return Wave(
            f"kernel {focus['kernel']} block {focus['block']} sm {focus['sm']} warp {focus['warp']}",
            f"block {focus['block']} from thread {first}",
            lanes=tuple(int(row["lane"]) for row in lanes),
            active=frozenset(int(row["lane"]) for row in lanes if row["state"].strip() == "active"),
        )

    def select(self, gdb: Gdb, wave: str) -> None:
        if wave.isdecimal():
            super().select(gdb, wave)
        else:
            gdb.console(f"cuda {wave}")

    def read_lanes(self, gdb: Gdb, wave: Wave, expressions: Sequence[str]) -> list[list[str | None]]:
        focus = _focus(gdb)
        switch = f"-cuda-focus-switch device {focus['device']} sm {focus['sm']} warp {focus['warp']} lane "
        commands = [
            command for lane in wave.lanes for command in (f"{switch}{lane}", *map(evaluation, expressions))
        ]
        replies = iter(gdb.ask_all([*commands, switch + focus["lane"]]))
        values: list[list[str | None]] = []
        for _ in wave.lanes:
            refused = next(replies).error is not None
            printed = [next(replies).fields.get("value") for _ in expressions]
            values.append([None] * len(printed) if refused else printed)
        return values


def _focus(gdb: Gdb) -> dict[str, str]:
    """Empty while the focus is on the host."""
    focus = dict(_COORDINATE.findall(gdb.console("cuda kernel block thread device sm warp lane")))
    return focus if "lane" in focus else {}


def _table(reply: Record) -> list[Record]:
    return next((list(table.get("body", [])) for table in reply.values() if isinstance(table, dict)), [])


def _linear(index: str) -> list[int]:
    return [int(number) for number in reversed(re.findall(r"\d+", index))]


FEATURE = CudaGdb
