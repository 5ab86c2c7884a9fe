"""Chooses the target of each kernel."""

import re
from typing import Any

from ktui.worker.tilelang.request import Request, TargetSpec


def choose_target(request: Request, asked: Any, func: Any) -> TargetSpec:
    """The user's choice, else the script's, else what the kernel's dialect needs, else the default."""
    default = request.target(request.default_target)
    if request.force_target:
        return default
    spec = (
        asked.export() if hasattr(asked, "export") else asked if isinstance(asked, dict) else {"kind": asked}
    )
    kind = str(spec["kind"] or "auto")
    candidates = [target for target in request.targets if kind in ("auto", target.kind)]
    if arch := spec.get("arch") or spec.get("mcpu"):
        candidates = [target for target in candidates if target.name == str(arch)]
    if not candidates:
        return TargetSpec(
            str(arch or kind), asked, backend_options={"missing": "ktui does not know this target."}
        )
    ranked = sorted(candidates, key=lambda target: target != default)
    text = func.script()
    return next(
        (target for target in ranked if target.dialect and re.search(target.dialect, text)), ranked[0]
    )


def same_device(one: str, other: str) -> bool:
    """`sm_90` and `sm_90a` run on the same device."""
    return one.rstrip("af") == other.rstrip("af")
