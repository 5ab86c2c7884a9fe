"""C++ names as people write them. A job, because a crafted name can exhaust the demangler."""

import ctypes
from typing import Any

from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext

_LIBRARIES = ("libstdc++.so.6", "libc++abi.so.1", "libc++abi.dylib")
_LONGEST = 4096


@job
def demangle(context: JobContext, names: list[str]) -> list[str]:
    """A name that cannot be demangled comes back as it is."""
    function = _demangler()
    if function is None:
        return names
    free = ctypes.CDLL(None).free
    free.argtypes = [ctypes.c_void_p]
    readable = []
    for name in names:
        # A suffix such as .kd is no part of the mangling.
        stem, dot, suffix = name.partition(".")
        text = function(stem.encode(errors="replace"), None, None, None)
        readable.append(
            ctypes.string_at(text)[:_LONGEST].decode(errors="replace") + dot + suffix if text else name
        )
        free(text)
    return readable


def _demangler() -> Any:
    for library in _LIBRARIES:
        try:
            function = ctypes.CDLL(library)["__cxa_demangle"]
        except (OSError, AttributeError):
            continue
        function.restype = ctypes.c_void_p
        return function
    return None
