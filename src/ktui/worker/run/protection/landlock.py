"""Has Linux refuse this thread, and all that it starts, any change to files outside some folders."""

import contextlib
import ctypes
import os
import stat
import struct
import sys
from collections.abc import Iterable

# The same on every architecture. See landlock(7).
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38

_WRITE_FILE = 1 << 1
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
_REFER = 1 << 13
_TRUNCATE = 1 << 14

_libc = ctypes.CDLL(None, use_errno=True)


def version() -> int:
    """Of Landlock's interface, or 0 where the kernel has none."""
    return max(0, _call(_CREATE_RULESET, None, 0, _ASK_VERSION)) if sys.platform == "linux" else 0


def allow_writes_only_in(paths: Iterable[str]) -> bool:
    """Returns whether it took effect. It cannot be undone, and does not cover descriptors that are open."""
    if not (known := version()):
        return False
    rights = _WRITE_FILE | _REMOVE_AND_MAKE | (_REFER if known >= 2 else 0) | (_TRUNCATE if known >= 3 else 0)
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    if ruleset < 0:
        return False
    try:
        for path in paths:
            with contextlib.suppress(OSError):
                _allow(ruleset, path, rights)
        flags = map(ctypes.c_ulong, (1, 0, 0, 0))
        return _libc.prctl(_NO_NEW_PRIVILEGES, *flags) == 0 and _call(_RESTRICT_SELF, ruleset, 0) == 0
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH)
    try:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _WRITE_FILE | _TRUNCATE
        _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)


def _call(number: int, *args: int | bytes | None) -> int:
    words = (ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args)
    return int(_libc.syscall(ctypes.c_long(number), *words))
