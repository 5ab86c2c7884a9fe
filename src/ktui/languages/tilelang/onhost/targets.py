"""Chooses the target of each kernel."""

import re
from typing import Any

from ktui.languages.tilelang.onhost.runtimes import dialects_of
from ktui.model.request import BackendSpec, Request, TargetSpec


def choose_target(request: Request, asked: Any, func: Any) -> TargetSpec:
    """The user's choice, else the script's, else what the kernel's dialect needs, else the default."""
    default = request.default_target
    if request.force_target:
        return default
    spec = (
        asked.export() if hasattr(asked, "export") else asked if isinstance(asked, dict) else {"kind": asked}
    )
    kind = str(spec["kind"] or "auto")
    candidates = [target for target in request.targets if kind in ("auto", target.runtime)]
    if arch := spec.get("arch") or spec.get("mcpu"):
        candidates = [target for target in candidates if target.name == str(arch)]
    if not candidates:
        return TargetSpec(
            str(arch or kind),
            asked if isinstance(asked, str) else dict(spec),
            BackendSpec(missing="ktui does not know this target."),
        )
    ranked = sorted(candidates, key=lambda target: target != default)
    text = func.script()
    speaking = (
        one for one in ranked for dialect in dialects_of(one.name) if re.search(dialect.pattern, text)
    )
    return next(speaking, ranked[0])
