"""Versions as JSON."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from ktui.analysis.history.versions import best_versions, predecessors, source_diff
from ktui.model.history import Version
from ktui.model.kernel import Kernel
from ktui.model.script import Script
from ktui.workbench.history.keeping import subject_name
from ktui.workbench.kernel.failures import failure_record
from ktui.workbench.speed.records import counters_record, timing_record


def history_record(script: Script, versions: Sequence[Version]) -> dict[str, Any]:
    earlier = predecessors(versions)
    best = {key: best_versions(versions, key) for key in {key for one in versions for key in one.kernels}}

    def record(version: Version) -> dict[str, Any]:
        build, before = version.build, earlier.get(version.number)
        diff = source_diff(before.build.sources, build.sources) if before else ()
        return {
            "number": version.number,
            "saved_at": version.saved_at,
            "device": version.device,
            "was_run": version.was_run,
            "args": list(build.script.args),
            "diff": "".join(f"{line}\n" for line in diff),
            "error": failure_record(build.error),
            "kernels": [
                _kernel_record(one, version.number in best[key]) for key, one in version.kernels.items()
            ],
        }

    return {"subject": subject_name(script), "versions": list(map(record, versions))}


def _kernel_record(kernel: Kernel, is_best: bool) -> dict[str, Any]:
    return {
        "name": kernel.name,
        "target": kernel.target,
        "arguments": dict(kernel.arguments),
        "evidence": kernel.evidence,
        "error": failure_record(kernel.error),
        "check": dataclasses.asdict(kernel.check),
        "faults": [dataclasses.asdict(fault) for fault in kernel.faults],
        "median_ms": kernel.timing.median_ms if kernel.timing else None,
        "timing": timing_record(kernel.timing, kernel.rivals, kernel.counters),
        "best": is_best,
        "resources": dataclasses.asdict(kernel.resources),
        "counters": counters_record(kernel.counters),
    }
