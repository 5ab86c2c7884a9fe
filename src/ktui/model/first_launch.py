"""What a binary needs to know of how its kernel was launched."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FirstLaunch:
    """What a binary does not know of the launch that it was built for."""

    grid: tuple[int, ...]
    integers: tuple[tuple[int, int], ...]
    """Pairs of an argument's offset among the kernel's arguments, in bytes, and its value."""
