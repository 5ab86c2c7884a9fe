"""Brings records that an earlier release stored up to date. That release knew only one language."""

from dataclasses import dataclass, replace

import msgspec

from ktui.model.kernel import Build
from ktui.model.report import Report

_ONLY_LANGUAGE = "tilelang"


@dataclass(frozen=True)
class _Version1Launch:
    tilelang: bool = False


@dataclass(frozen=True)
class _Version1Report:
    launches: tuple[_Version1Launch, ...]


def report_from_version_1(report: Report, body: bytes) -> Report:
    """`body` is the JSON that `report` was read from."""
    pairs = zip(report.launches, msgspec.json.decode(body, type=_Version1Report).launches, strict=True)
    launches = (replace(launch, language=_ONLY_LANGUAGE if old.tilelang else "") for launch, old in pairs)
    return replace(report, launches=tuple(launches))


def with_languages(build: Build) -> Build:
    kernels = (replace(kernel, language=kernel.language or _ONLY_LANGUAGE) for kernel in build.kernels)
    return replace(build, kernels=tuple(kernels))
