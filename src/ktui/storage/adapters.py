"""Loads adapters, both those built in and those of other packages."""

import importlib
import importlib.metadata
import logging
from collections.abc import Iterable
from typing import Any


def load_adapters(package: str, built_in: Iterable[str], record: str) -> tuple[Any, ...]:
    """Returns `record` of each module built into `package`, then the entry points of that package's name."""
    adapters = [getattr(importlib.import_module(f"{package}.{name}"), record) for name in built_in]
    for entry in importlib.metadata.entry_points(group=package):
        try:
            adapters.append(entry.load())
        except Exception:
            logging.getLogger(package).exception("The adapter %s of %s failed to load", entry.name, package)
    return tuple(adapters)
