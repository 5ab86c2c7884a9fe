"""Writes the best config for each shape as a Python module that needs no ktui."""

import pprint
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from ktui import __version__
from ktui.analysis.tuning.ranking import winners
from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.model.text import plural
from ktui.model.tuning import Study, Trial, canonical
from ktui.workbench.bench import Bench
from ktui.workbench.tuning.history import StoredStudy, stored_studies

FORMAT = 1

_NOT_FINITE = re.compile(r"\b(?:inf|nan)\b")
_MODULE = '''\
"""Tuned configs for one kernel, written by `ktui freeze`.

    choice = best({example})
    kernel(..., **choice.config)

`choice.checked` is true only for a shape that was run against a reference on DEVICE.
"""

import math
{constants}from typing import NamedTuple, Optional

FORMAT = {format}
KERNEL = {kernel!r}
DEVICE = {device!r}
TARGET = {target!r}
VERSIONS = {versions}
FROZEN_AT = {frozen_at!r}

ENTRIES = {entries}


class Choice(NamedTuple):
    config: dict
    checked: bool
    median_ms: Optional[float]


def best(*, device=None, **shape):
    """The config for a shape. Any other shape or device gets the nearest shape's, unchecked and untimed.

    Give a tensor itself or its shape. Other arguments of the kernel may be given too.
    """
    given = {{name: _plain(value) for name, value in shape.items()}}
    for entry in ENTRIES:
        known = {{**entry["arguments"], **entry["shape"]}}
        same = all(name in known and _plain(known[name]) == value for name, value in given.items())
        if same and given.keys() >= entry["shape"].keys() and device in (None, DEVICE):
            return Choice(dict(entry["config"]), entry["checked"], entry["median_ms"])
    nearest = min(ENTRIES, key=lambda entry: _distance(entry["shape"], given))
    return Choice(dict(nearest["config"]), False, None)


def _plain(value):
    value = getattr(value, "shape", value)
    return tuple(value) if isinstance(value, (list, tuple)) else value


def _sizes(value):
    return [size for size in (value if isinstance(value, tuple) else (value,)) if isinstance(size, int)]


def _distance(tuned, given):
    return sum(
        abs(math.log(max(ours, 1) / max(theirs, 1)))
        for name in tuned
        for ours, theirs in zip(_sizes(_plain(tuned[name])), _sizes(given.get(name)))
    )
'''


@dataclass(frozen=True)
class Frozen:
    study: Study
    """The latest of the family."""
    entries: tuple[Mapping[str, Any], ...]
    module: str
    notes: tuple[str, ...]


def freeze_configs(bench: Bench, script: Location, kernel: str | None = None) -> Frozen:
    return freeze_studies(stored_studies(bench, script, kernel))


def freeze_studies(stored: Sequence[StoredStudy]) -> Frozen:
    """The family is every shape that shares the latest timed sweep's source, device and compiler."""
    script = stored[0].study.script
    timed = [entry for entry in stored if winners(entry.trials)]
    if not timed:
        cause = f"No stored config of {script} is both right and timed."
        raise InputError(cause, "Freezing needs a sweep on a device: run `ktui tune` on a host that has one.")
    current = [entry for entry in timed if entry.current]
    if not current:
        raise InputError(f"{script} has changed since it was last swept.", "Run `ktui tune` on it again.")
    latest = current[0].study
    family = [entry for entry in current if _family(entry.study) == _family(latest)]
    entries = _entries(family)
    left_out = {
        "of earlier versions of the source": len(timed) - len(current),
        "of another kernel, device or compiler": len(current) - len(family),
    }
    notes = [f"Left out {plural(count, 'sweep')} {why}." for why, count in left_out.items() if count]
    if not all(entry["checked"] for entry in entries):
        notes.append("Some shapes had no reference to check against, and read as unchecked.")
    listed = "[\n" + "".join(map(_entry_text, entries)) + "]"
    module = _MODULE.format(
        constants="".join(f"from math import {name}\n" for name in sorted(set(_NOT_FINITE.findall(listed)))),
        example=", ".join(f"{name}=..." for name in entries[0]["shape"] if name.isidentifier()),
        format=FORMAT,
        kernel=latest.kernel,
        device=latest.device,
        target=latest.target,
        versions=_literal({**latest.versions, "ktui": __version__}),
        frozen_at=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        entries=listed,
    )
    return Frozen(latest, tuple(entries), module, tuple(notes))


def frozen_record(frozen: Frozen) -> dict[str, Any]:
    study = frozen.study
    return {"kernel": study.kernel, "device": study.device, "shapes": frozen.entries, "notes": frozen.notes}


def _family(study: Study) -> object:
    return study.kernel, study.device, study.target, study.versions


def _shape(study: Study, trial: Trial) -> dict[str, Any]:
    """A sweep may vary the arguments that set it."""
    return {name: trial.arguments.get(name, size) for name, size in study.shape.items()}


def _fixed(study: Study, trial: Trial) -> dict[str, Any]:
    return {k: v for k, v in trial.arguments.items() if k not in trial.config and k not in study.shape}


def _entries(family: Sequence[StoredStudy]) -> list[dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {}
    for stored in family:
        study = stored.study
        # Arguments that no sweep varied, such as a causal flag, make different problems of one shape.
        problems: dict[str, list[Trial]] = {}
        for trial in stored.trials:
            problems.setdefault(canonical([_shape(study, trial), _fixed(study, trial)]), []).append(trial)
        for key, trials in problems.items():
            if key not in entries and (best := winners(trials)):
                entries[key] = _entry(study, best[0], ties=len(best) - 1)
    return list(entries.values())


def _entry(study: Study, trial: Trial, ties: int) -> dict[str, Any]:
    timing = trial.retiming or trial.timing
    assert timing
    shape = _shape(study, trial)
    return {
        "shape": _tuples(shape),
        "config": _tuples({name: value for name, value in trial.config.items() if name not in study.shape}),
        "arguments": _tuples(_fixed(study, trial)),
        "tensors": dict(study.inputs) if shape == study.shape else {},
        "checked": trial.check.status == "pass",
        "median_ms": float(f"{timing.median_ms:.5g}"),
        "ties": ties,
        "method": timing.method,
        "measured_at": trial.finished_at,
    }


def _tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def _literal(value: object) -> str:
    return pprint.pformat(value, width=10_000, sort_dicts=False)


def _entry_text(entry: Mapping[str, Any]) -> str:
    return "    {\n" + "".join(f"        {k!r}: {_literal(v)},\n" for k, v in entry.items()) + "    },\n"
