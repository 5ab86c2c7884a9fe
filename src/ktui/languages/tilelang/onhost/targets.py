"""Chooses the target of each kernel."""

import re
from dataclasses import replace
from typing import Any

from ktui.languages.tilelang.onhost.program import TileProgram
from ktui.languages.tilelang.onhost.runtimes import dialects_of
from ktui.model.request import BackendSpec, Request, TargetSpec
from ktui.model.target import same_device


def choose_target(request: Request, asked: Any, program: TileProgram) -> TargetSpec:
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
        listed = [target for target in candidates if target.name == str(arch)]
        candidates = listed or _like(candidates, str(arch), dict(spec))
    if not candidates:
        return TargetSpec(
            str(arch or kind),
            asked if isinstance(asked, str) else dict(spec),
            BackendSpec(missing="ktui does not know this target."),
        )
    ranked = sorted(candidates, key=lambda target: target != default)
    text = program.text
    speaking = (
        one for one in ranked for dialect in dialects_of(one.name) if re.search(dialect.pattern, text)
    )
    return next(speaking, ranked[0])


def _like(siblings: list[TargetSpec], name: str, spec: dict[str, Any]) -> list[TargetSpec]:
    """A GPU that is not listed is built for by the compiler of its runtime's other targets."""
    siblings = [target for target in siblings if target.runtime == spec["kind"]]
    if not siblings:
        return []
    twin = next((target for target in siblings if same_device(target.name, name)), None)
    limits = twin.limits if twin else replace(siblings[0].limits, memory_bytes={})
    return [replace(twin or siblings[0], name=name, codegen=spec, limits=replace(limits, target=name))]
