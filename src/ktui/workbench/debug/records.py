"""Turns GDB/MI's records into ours."""

from ktui.hosts.gdb import Record
from ktui.model.debug import Breakpoint, Frame

_REASONS = {
    "end-stepping-range": "stepped",
    "function-finished": "returned",
    "location-reached": "arrived",
    "exited-by-command": "killed or detached",
    "exited-normally": "exited with status 0",
}


def frame_of(record: Record) -> Frame:
    address, line = record.get("addr", ""), record.get("line", "")
    return Frame(
        record.get("func", "??"),
        int(address, 16) if address.startswith("0x") else None,
        record.get("fullname") or record.get("file"),
        int(line) if line.isdecimal() else None,
    )


def breakpoints_of(reply: Record) -> tuple[Breakpoint, ...]:
    found = []
    for row in reply.get("BreakpointTable", {}).get("body", []):
        places = (frame_of(place) for place in row.get("locations") or [row])
        location = row.get("original-location") or row.get("what") or row.get("type", "")
        location += f" if {row['cond']}" if "cond" in row else ""
        resolved = tuple(place for place in places if place.address is not None)
        lasting = (row.get("type"), row.get("disp")) == ("breakpoint", "keep") and not location.startswith(
            "*"
        )
        found.append(Breakpoint(row["number"], location, resolved, int(row.get("times", 0)), lasting))
    return tuple(found)


def has_exited(stop: Record) -> bool:
    return str(stop.get("reason", "")).startswith("exited")


def reason_of(stop: Record) -> str:
    reason = str(stop.get("reason", ""))
    if stop.get("signal-name") in ("SIGINT", "0") and not has_exited(stop):
        return "paused"
    if "signal-name" in stop:
        signal = f"{stop['signal-name']} ({stop.get('signal-meaning', 'a signal')})"
        return f"killed by {signal}" if has_exited(stop) else signal
    if reason == "exited":
        return f"exited with status {int(stop.get('exit-code', '0'), 8)}"
    if reason == "breakpoint-hit":
        return f"breakpoint {stop.get('bkptno', '')}".strip()
    return _REASONS.get(reason, reason.replace("-", " ") or "stopped")
