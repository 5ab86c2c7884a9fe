"""Suggests what a name that does not exist may have been meant to be."""

import difflib
import pkgutil
import re
import sys
from collections.abc import Iterable

_MISSING_NAME = re.compile(r"cannot import name '(\w+)'")


def did_you_mean(wanted: str, known: Iterable[str]) -> str:
    """Returns a question that starts with a space, or nothing if no name is near."""
    near = difflib.get_close_matches(wanted, set(known) - {wanted}, cutoff=0.7)
    return f" Did you mean {' or '.join(near)}?" if near else ""


def for_import(error: ImportError) -> str:
    if isinstance(error, ModuleNotFoundError):
        package, _, wanted = (error.name or "").rpartition(".")
        folders = getattr(sys.modules.get(package), "__path__", []) if package else None
        return did_you_mean(wanted, (module.name for module in pkgutil.iter_modules(folders)))
    missing, module = _MISSING_NAME.match(str(error)), sys.modules.get(error.name or "")
    if not (missing and module):
        return ""
    inner = (one.name for one in pkgutil.iter_modules(getattr(module, "__path__", [])))
    return did_you_mean(missing[1], [*vars(module), *inner])
