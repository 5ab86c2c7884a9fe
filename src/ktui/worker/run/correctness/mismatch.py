"""Reduces an output and its reference to a record small enough to send, on the device that holds them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ktui.model.diagnosis import Comparison, Element, ErrorMap, TileSpread
from ktui.worker.run.correctness.rearrangement import rearrangement

Tensor = Any

MAP_SIDE = 1024
WINDOW_SIDE = 64
_LEVEL_BOUNDS = (0.0, 0.01, 0.1, 1.0, 10.0, 100.0)
"""In multiples of the tolerance. Level 0 is exact, and the level after the last is NaN or Inf."""
_NOT_FINITE = len(_LEVEL_BOUNDS) + 1
_GROSS = 0.1
_FOLD_WIDTH = 256


class Errors:
    """Follows `torch.testing.assert_close`, but equal NaNs pass: the script's own check judges those."""

    def __init__(self, actual: Tensor, expected: Tensor, rtol: float, atol: float) -> None:
        import torch

        self.dtype, self.rtol, self.atol = actual.dtype, rtol, atol
        narrow = actual.is_floating_point() and actual.element_size() <= 4
        wide = torch.float32 if narrow else torch.float64
        self.actual = torch.atleast_1d(actual.detach().to(wide))
        self.expected = expected.detach().to(actual.device, wide).reshape(self.actual.shape)
        same = (self.actual == self.expected) | (self.actual.isnan() & self.expected.isnan())
        error = (self.actual - self.expected).abs_().masked_fill_(same, 0)
        self.not_finite = ~error.isfinite()
        self.error = error.masked_fill_(self.not_finite, 0)
        self.size = self.expected.abs().nan_to_num_(0, 0, 0)
        self.allowed = self.size * rtol + atol
        self.wrong = (self.error > self.allowed) | self.not_finite

    def totals(self) -> Comparison:
        import torch

        last_place = torch.finfo(self.dtype).eps if self.dtype.is_floating_point else 0.0
        mismatches = int(self.wrong.sum())
        return Comparison(
            shape=tuple(self.actual.shape),
            dtype=str(self.dtype).removeprefix("torch."),
            rtol=self.rtol,
            atol=self.atol,
            elements=self.actual.numel(),
            mismatches=mismatches,
            nans=int((self.not_finite & self.actual.isnan()).sum()) if mismatches else 0,
            infs=int((self.not_finite & self.actual.isinf()).sum()) if mismatches else 0,
            max_abs_error=float(self.error.max()),
            rms_error=_rms(self.error),
            excess_error=max(0.0, float((self.error - last_place * self.size).max())),
            reference_rms=_rms(self.size),
        )

    def describe(self, tile: Sequence[int] | None) -> Comparison:
        """Returns the totals and, if anything is wrong, where."""
        import torch

        found = self.totals()
        if not found.mismatches:
            return found
        levels = torch.zeros_like(self.error, dtype=torch.uint8)
        for bound in _LEVEL_BOUNDS:
            levels += self.error > self.allowed * bound
        levels.masked_fill_(self.not_finite, _NOT_FINITE)
        badness = self.error.masked_fill(~self.wrong, -1).masked_fill_(self.not_finite, math.inf)
        worst = _unravel(int(badness.argmax()), self.actual.shape)
        if tile:
            gross = self.not_finite | (self.wrong & (self.error > _GROSS * found.reference_rms))
            found = replace(
                found, tile=tuple(tile), spread=_spread(self.wrong, tile), gross_spread=_spread(gross, tile)
            )
        if found.mismatches >= found.elements / 4:
            found = replace(
                found, rearrangement=rearrangement(self.actual, self.expected, self.rtol, self.atol, tile)
            )
        return replace(
            found,
            histogram=tuple(int((levels == level).sum()) for level in range(_NOT_FINITE + 1)),
            worst=Element(worst, float(self.actual[worst]), float(self.expected[worst])),
            map=self._map(levels, tile, worst),
        )

    def _map(self, levels: Tensor, tile: Sequence[int] | None, worst: tuple[int, ...]) -> ErrorMap:
        import torch

        shape = list(levels.shape)
        # The axis that tiles run down goes next to the last, so that each tile is one rectangle.
        leading = sorted(range(len(shape) - 1), key=lambda axis: bool(tile and tile[axis] > 1))
        axes = [*leading, len(shape) - 1]
        columns = shape[-1] if leading else min(shape[0], tile[0] if tile else _FOLD_WIDTH)
        rows = -(-levels.numel() // columns)

        def fold(tensor: Tensor) -> Tensor:
            flat = tensor.permute(axes).reshape(-1)
            return torch.nn.functional.pad(flat, (0, rows * columns - len(flat))).view(rows, columns)

        position = 0
        for axis in axes:
            position = position * shape[axis] + worst[axis]
        top, left = (
            max(0, min(centre - WINDOW_SIDE // 2, size - WINDOW_SIDE))
            for centre, size in zip(divmod(position, columns), (rows, columns), strict=True)
        )
        window = (slice(top, top + WINDOW_SIDE), slice(left, left + WINDOW_SIDE))
        folded = fold(levels)
        cell = [1 << max(0, math.ceil(math.log2(size / MAP_SIDE))) for size in (rows, columns)]
        return ErrorMap(
            axes=tuple(axes),
            rows=rows,
            columns=columns,
            cell=(cell[0], cell[1]),
            levels=_bytes(_blocks(folded, cell).amax((1, 3))),
            window=(top, left, min(rows, WINDOW_SIDE), min(columns, WINDOW_SIDE)),
            window_levels=_bytes(folded[window]),
            window_actual=_bytes(fold(self.actual)[window].double()),
            window_expected=_bytes(fold(self.expected)[window].double()),
        )


def _rms(values: Tensor) -> float:
    largest = float(values.max())
    return largest * float((values / largest).square_().mean().sqrt()) if largest else 0.0


def _bytes(tensor: Tensor) -> bytes:
    return bytes(tensor.cpu().contiguous().numpy().tobytes())


def _unravel(position: int, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(position // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape))


def _blocks(tensor: Tensor, block: Sequence[int]) -> Tensor:
    """Padded to whole blocks, with each axis split into the block's index and the place inside it."""
    counts = [-(-size // step) for size, step in zip(tensor.shape, block, strict=True)]
    padded = tensor.new_zeros([count * step for count, step in zip(counts, block, strict=True)])
    padded[tuple(slice(size) for size in tensor.shape)] = tensor
    return padded.view([size for pair in zip(counts, block, strict=True) for size in pair])


def _spread(wrong: Tensor, tile: Sequence[int]) -> TileSpread:
    counts = _blocks(wrong, tile).sum(tuple(range(1, 2 * len(tile), 2)))
    full = tuple(slice(size // step) for size, step in zip(wrong.shape, tile, strict=True))
    return TileSpread(
        elements=int(counts.sum()),
        tiles=int(counts.count_nonzero()),
        worst_tile=_unravel(int(counts.argmax()), counts.shape),
        worst_tile_elements=int(counts.max()),
        on_edge=int(counts.sum() - counts[full].sum()),
    )
