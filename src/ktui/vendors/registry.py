"""Finds the adapters: the four built in, and any with a `ktui.vendors` entry point."""

import functools

from ktui.model.errors import InputError
from ktui.model.target import Target
from ktui.storage.adapters import load_adapters
from ktui.vendors.vendor import F, Vendor

_BUILT_IN = ("nvidia", "amd", "ascend", "cpu")


@functools.cache
def all_vendors() -> tuple[Vendor, ...]:
    return load_adapters("ktui.vendors", _BUILT_IN, "VENDOR")


def find_vendor(name: str) -> Vendor:
    for vendor in all_vendors():
        if vendor.name == name:
            return vendor
    raise InputError(f"Unknown vendor {name!r}.", f"Choose from {', '.join(v.name for v in all_vendors())}.")


def features(feature: type[F]) -> list[F]:
    """The implementation of every vendor that has one."""
    return [vendor.feature(feature) for vendor in all_vendors() if vendor.has(feature)]


def all_targets() -> list[Target]:
    return [target for vendor in all_vendors() for target in vendor.targets]


def known_target(name: str) -> Target | None:
    """Returns a listed target, or one that a vendor can describe from its name."""
    listed = (target for target in all_targets() if target.name == name)
    described = (vendor.unlisted_target(name) for vendor in all_vendors())
    return next(listed, None) or next(filter(None, described), None)


def find_target(name: str) -> Target:
    if target := known_target(name):
        return target
    listed = ", ".join(target.name for target in all_targets())
    raise InputError(f"Unknown target {name!r}.", f"Choose from {listed}, or name another sm_ or gfx GPU.")
