"""Finds out whether a wrong output has the right values in the wrong places."""

from collections.abc import Iterator, Sequence
from typing import Any

from ktui.model.diagnosis import Rearrangement

Tensor = Any

_MOST_ELEMENTS = 2**24
_SHIFTS = (1, 2, 4, 8, 16, 32)
_AGREEING = 0.98
"""The share of elements that have to be right once they are moved."""


def rearrangement(
    actual: Tensor, expected: Tensor, rtol: float, atol: float, tile: Sequence[int] | None
) -> Rearrangement | None:
    """It is asked only where much of the output is wrong as it stands."""
    if actual.numel() > _MOST_ELEMENTS:
        return None
    for found, moved, reference in (*_transposed(actual, expected, tile), *_shifted(actual, expected, tile)):
        # A corner is quick to compare, and rules out nearly every guess.
        corner = tuple(slice(16) for _ in moved.shape)
        pairs = ((moved[corner], reference[corner], 0.5), (moved, reference, _AGREEING))
        if all(one.isclose(other, rtol, atol).float().mean() >= share for one, other, share in pairs):
            return found
    return None


Guess = tuple[Rearrangement, Tensor, Tensor]


def _transposed(actual: Tensor, expected: Tensor, tile: Sequence[int] | None) -> Iterator[Guess]:
    if actual.dim() < 2:
        return
    *leading, rows, columns = actual.shape
    yield (
        Rearrangement("transposed", "with its last two axes swapped"),
        actual.reshape(*leading, columns, rows).mT,
        expected,
    )
    side = tile[-1] if tile and tile[-2] == tile[-1] else 0
    if side > 1 and rows % side == columns % side == 0:
        tiles, right = (
            one.reshape(-1, rows // side, side, columns // side, side) for one in (actual, expected)
        )
        yield (
            Rearrangement("transposed", f"with each {side}×{side} tile transposed in place"),
            tiles.transpose(2, 4),
            right,
        )
        if rows == columns:
            text = (
                f"with its {side}×{side} tiles mirrored in the diagonal, and each one's inside left as it is"
            )
            yield Rearrangement("transposed", text), tiles.transpose(1, 3), right


def _shifted(actual: Tensor, expected: Tensor, tile: Sequence[int] | None) -> Iterator[Guess]:
    for axis, length in reversed(list(enumerate(actual.shape))):
        for step in sorted({*_SHIFTS, *([tile[axis]] if tile else [])}):
            if 2 * step > length:
                break
            for direction, first, other in (("later", step, 0), ("earlier", 0, step)):
                found = Rearrangement("shifted", f"with every value {step} {direction} along axis {axis}")
                yield (
                    found,
                    actual.narrow(axis, first, length - step),
                    expected.narrow(axis, other, length - step),
                )
