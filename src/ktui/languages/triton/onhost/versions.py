"""The versions of Triton that ktui is tested with."""

_TESTED = ("3.6", "3.9")
TESTED_VERSIONS = " and ".join(_TESTED)


def is_tested(version: str) -> bool:
    return ".".join(version.split(".")[:2]) in _TESTED
