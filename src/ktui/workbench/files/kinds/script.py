"""Kernel source: Python, or C++ that the Kernel pane explains how to study."""

import re

from ktui.languages.registry import all_languages
from ktui.model.probe import Probe


def recognises(probe: Probe) -> bool:
    if probe.is_folder:
        return False
    if probe.suffix in (".py", ".cu", ".hip"):
        return True
    modules = "|".join(["torch", *(language.modules[0] for language in all_languages())])
    is_python = re.search(
        rf"\A#!.*python|^(?:import|from) (?:{modules})\b".encode(), probe.head, re.MULTILINE
    )
    return b"\0" not in probe.head and bool(is_python)
