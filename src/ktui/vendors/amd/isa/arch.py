"""What differs between generations of AMD GPU."""

import re
from dataclasses import dataclass

from ktui.model.errors import InputError

_NAME = re.compile(r"gfx(\d{1,2})(\d)([\da-f])(?![\da-z])", re.ASCII)
_GENERIC = re.compile(r"gfx(\d{1,2})(?:-(\d))?-generic", re.ASCII)

PRELOAD_ENTRY = 256
"""On CDNA, a kernel whose arguments are preloaded starts this many bytes in. Older firmware starts at 0."""


@dataclass(frozen=True)
class Arch:
    name: str
    major: int
    minor: int

    @property
    def default_wave_size(self) -> int:
        return 32 if self.major >= 10 else 64

    @property
    def is_gfx125x(self) -> bool:
        return (self.major, self.minor) >= (12, 5)

    @property
    def packs_thread_ids(self) -> bool:
        """Whether a wave starts with x, y and z in ten bits each of v0."""
        return self.major >= 11 or self.name == "gfx90a" or (self.major == 9 and self.minor >= 4)


def find_arch(target: str) -> Arch:
    """From any text that names a target: `gfx942`, `gfx90a:xnack-`, or a whole triple."""
    match = _NAME.search(target.lower()) or _GENERIC.search(target.lower())
    if match is None:
        raise InputError(f"{target!r} is not an AMD GPU target.", "Name one such as gfx942 or gfx1250.")
    return Arch(match[0], int(match[1]), int(match[2] or 0))
