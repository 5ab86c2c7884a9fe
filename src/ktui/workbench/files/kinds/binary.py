"""ELF files, and folders of code objects. Any other file that nothing recognises opens here too, as hex."""

import importlib
import re

from ktui.model.probe import Probe

# A .out file is a code object unless it is a batch job's log.
_CODE_OBJECT = re.compile(
    r".*\.(?:co|hsaco|cubin|hipfb|fatbin)|(?!(?:.*/)?(?:slurm-|nohup\.)).*\.out", re.IGNORECASE
)
# Traces and dumps keep code objects beside their own files.
_RIVALS = ("report", "passes", "trace")


def is_code_object_name(name: str) -> bool:
    return bool(_CODE_OBJECT.fullmatch(name))


def recognises(probe: Probe) -> bool:
    if not probe.is_folder:
        return probe.head.startswith(b"\x7fELF") or probe.suffix == ".ptx"
    objects = sum(map(is_code_object_name, probe.entries))
    scripts = sum(name.lower().endswith(".py") for name in probe.entries)
    return objects >= max(1, scripts) and not any(_claims(kind, probe) for kind in _RIVALS)


def _claims(kind: str, probe: Probe) -> bool:
    return bool(importlib.import_module(f"{__package__}.{kind}").recognises(probe))
