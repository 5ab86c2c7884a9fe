"""Kernel source: Python, or C++ that the Kernel pane explains how to study."""

import re

from ktui.model.probe import Probe

_PYTHON = re.compile(rb"\A#!.*python|^(?:import|from) (?:tilelang|torch|triton)\b", re.MULTILINE)


def recognises(probe: Probe) -> bool:
    if probe.is_folder:
        return False
    return probe.suffix in (".py", ".cu", ".hip") or (
        b"\0" not in probe.head and bool(_PYTHON.search(probe.head))
    )
