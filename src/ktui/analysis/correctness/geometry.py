"""Patterns in where the wrong elements lie that come of a wrong index."""

import math

import numpy as np
from numpy.typing import NDArray

from ktui.model.diagnosis import PASSING_BINS, Comparison, Pattern
from ktui.model.text import plural

_FEWEST = 4
"""Fewer wrong elements or tiles than this may line up by chance."""
_MOST_DIAGONALS = 3
_MOST_PLACES = 4
_FILLED = 0.75
"""The share of a diagonal or of the tiles that has to be wrong. Some elements are right by chance."""


def pattern_of(comparison: Comparison) -> Pattern | None:
    if moved := comparison.rearrangement:
        advice = {
            "transposed": "Look for two indices that are swapped, or a transpose that is missing.",
            "shifted": "Look for an offset that is added twice, or an index that is off by that much.",
        }
        evidence = f"The output is the reference {moved.how}."
        return Pattern(moved.kind, moved.kind.capitalize(), evidence, advice[moved.kind])
    folded = comparison.map
    if folded is None or folded.cell != (1, 1) or comparison.mismatches < _FEWEST:
        return None
    levels = np.frombuffer(folded.levels, np.uint8)[: comparison.elements]
    wrong = (levels >= PASSING_BINS).reshape([comparison.shape[axis] for axis in folded.axes])
    places = np.argwhere(wrong.transpose(np.argsort(folded.axes)))
    return _diagonals(comparison, places) or _same_place(comparison, places)


def _diagonals(comparison: Comparison, places: NDArray[np.intp]) -> Pattern | None:
    if len(comparison.shape) < 2:
        return None
    *leading, rows, columns = comparison.shape
    offsets = [int(offset) for offset in np.unique(places[:, -1] - places[:, -2])]
    length = sum(min(rows + min(offset, 0), columns - max(offset, 0)) for offset in offsets)
    is_long = length >= _FEWEST * len(offsets)
    if len(offsets) > _MOST_DIAGONALS or not is_long or len(places) < _FILLED * length * math.prod(leading):
        return None
    where = " or ".join(
        f"row {offset:+}".replace("+", "+ ").replace("-", "- ") if offset else "row" for offset in offsets
    )
    return Pattern(
        "diagonal",
        "The diagonal" if offsets == [0] else plural(len(offsets), "diagonal"),
        f"Every wrong element has column = {where}.",
        "Look for a mask that has > where it needs >=, or the other way round.",
    )


def _same_place(comparison: Comparison, places: NDArray[np.intp]) -> Pattern | None:
    if not (tile := comparison.tile):
        return None
    within = np.unique(places % tile, axis=0)
    tiles = math.prod(-(-size // side) for size, side in zip(comparison.shape, tile, strict=True))
    is_few = len(within) <= min(_MOST_PLACES, math.prod(tile) // 8)
    if tiles < _FEWEST or not is_few or len(places) < _FILLED * tiles * len(within):
        return None
    listed = " and ".join(str(place.tolist()) for place in within)
    return Pattern(
        "same-place",
        "The same place in every tile",
        f"Every wrong element is at {listed} of its {'×'.join(map(str, tile))} tile.",
        "Look at the first or last step of a loop over the tile, and at neighbours that lie in another tile.",
    )
