"""Finds vector accesses to a tensor that does not start where a vector may."""

import numpy as np

from ktui.languages.tilelang.onhost.simulator import ir
from ktui.languages.tilelang.onhost.simulator.arguments import Arguments
from ktui.languages.tilelang.onhost.simulator.memory import both
from ktui.languages.tilelang.onhost.simulator.numbers import bits_of
from ktui.languages.tilelang.onhost.simulator.state import Access, Lanes, first_lane

_WIDEST = 16


class Alignment:
    """It watches the lowered IR. The compiler takes every tensor to be aligned, and a slice may not be."""

    def __init__(self, arguments: Arguments) -> None:
        starts = {pointer.name: pointer.offset // 8 % _WIDEST for pointer in arguments.pointers.values()}
        self._skews = {name: skew for name, skew in starts.items() if skew}

    def note(self, lanes: Lanes, access: Access) -> None:
        place = access.place
        if place.storage.space != "global" or not (skew := self._skews.get(place.name)):
            return
        size = min(_WIDEST, bits_of(place.dtype) * place.shape[-1] // 8)
        is_vector = size & (size - 1) == 0 and (np.diff(place.flat) == 1).all()
        if not (is_vector or ir.calls_any(lanes.statement, "tma_")) or skew % max(1, size) == 0:
            return
        if (taking_part := both(np.ones(place.shape, bool), access.mask)).any():
            position = first_lane(taking_part)
            message = (
                f"{place.name} starts {skew} bytes past a multiple of {size}, and {lanes.who(position)} "
                f"moves {size} bytes of it at once. A device stops with a misaligned address."
            )
            lanes.report("misaligned", place.name, (access.line,), message, position)
