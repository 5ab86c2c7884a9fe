"""Turns GDB/MI's records into ours."""

import re

from ktui.hosts.gdb import Record
from ktui.model.debug import Breakpoint, Frame
from ktui.vendors.features.gdb_records import number_in, record_in, rows_in, text_in

_REASONS = {
    "end-stepping-range": "stepped",
    "function-finished": "returned",
    "location-reached": "arrived",
    "exited-by-command": "killed or detached",
    "exited-normally": "exited with status 0",
}


def frame_of(record: Record) -> Frame:
    return Frame(
        text_in(record, "func", "??"),
        number_in(record, "addr"),
        text_in(record, "fullname") or text_in(record, "file") or None,
        number_in(record, "line"),
    )


def instructions_of(reply: Record) -> list[tuple[int, str]]:
    return [
        (address, text_in(row, "inst").expandtabs().replace("\n", " "))
        for row in rows_in(reply, "asm_insns")
        if (address := number_in(row, "address")) is not None
    ]


def breakpoints_of(reply: Record) -> tuple[Breakpoint, ...]:
    return tuple(map(_breakpoint_of, rows_in(record_in(reply, "BreakpointTable"), "body")))


def _breakpoint_of(row: Record) -> Breakpoint:
    places = map(frame_of, rows_in(row, "locations") or [row])
    location = text_in(row, "original-location") or text_in(row, "what") or text_in(row, "type")
    is_kept = (row.get("type"), row.get("disp")) == ("breakpoint", "keep")
    return Breakpoint(
        number=text_in(row, "number"),
        location=f"{location} if {text_in(row, 'cond')}" if "cond" in row else location,
        places=tuple(place for place in places if place.address is not None),
        hits=number_in(row, "times") or 0,
        is_lasting=is_kept and not location.startswith("*"),
    )


def has_exited(stop: Record) -> bool:
    return text_in(stop, "reason").startswith("exited")


def reason_of(stop: Record) -> str:
    reason = text_in(stop, "reason")
    if stop.get("signal-name") in ("SIGINT", "0") and not has_exited(stop):
        return "paused"
    if "signal-name" in stop:
        signal = f"{stop['signal-name']} ({stop.get('signal-meaning', 'a signal')})"
        return f"killed by {signal}" if has_exited(stop) else signal
    if reason == "exited":
        octal = re.fullmatch(r"[0-7]{1,11}", text_in(stop, "exit-code"))
        return f"exited with status {int(octal[0], 8)}" if octal else reason
    if reason == "breakpoint-hit":
        return f"breakpoint {stop.get('bkptno', '')}".strip()
    return _REASONS.get(reason, reason.replace("-", " ") or "stopped")
