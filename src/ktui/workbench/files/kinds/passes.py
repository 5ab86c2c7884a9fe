"""IR that TileLang dumped: a `TL_LOWER_TRACE` folder, a `tl.dump_ir_path` folder, or one file of either."""

import re

from ktui.model.probe import Probe

TRACE_FILE = re.compile(r"(\d{1,9})_(.+)_(before|after)\.(?:tir|cpp)", re.IGNORECASE)
DUMP_FILE = re.compile(r"(\d{3,9})_(.+)\.py", re.IGNORECASE)

_COMPILER_PASS = re.compile(r"\d{3,}_(?:pass_fn|sequential|\w+\.\w+)\.py", re.IGNORECASE)


def recognises(probe: Probe) -> bool:
    if not probe.is_folder:
        is_ir = b"@I.ir_module" in probe.head[:1024].replace(b"\0", b"")
        return bool(TRACE_FILE.fullmatch(probe.name) or (is_ir and DUMP_FILE.fullmatch(probe.name)))
    top = [entry for entry in probe.entries if "/" not in entry]
    if any(_COMPILER_PASS.fullmatch(name) for name in top):
        return True
    # A project that holds a trace somewhere below it is still a project.
    has_scripts = any(name.lower().endswith(".py") for name in top)
    records = sum(bool(TRACE_FILE.fullmatch(entry.rpartition("/")[2])) for entry in probe.entries)
    return not has_scripts and records > len(probe.entries) / 2
