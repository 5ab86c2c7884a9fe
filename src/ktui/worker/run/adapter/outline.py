"""What a language can say of a kernel before it compiles it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from ktui.model.first_launch import FirstLaunch
from ktui.model.kernel import Parameter, TileBuffer, TileOperation
from ktui.model.tolerance import Reduction

_FRACTION_BITS = {"bfloat16": 7, "float16": 10, "tf32": 10, "float64": 52}


@dataclass(frozen=True)
class HostParameter(Parameter):
    """`output` says that the kernel may write it, and `stored` that it surely does.

    A language that declares no outputs sets `output` alone on every tensor. The first launch then shows
    which of them change.
    """

    stored: bool = False
    read: bool = True
    summed: bool = False
    """It is written atomically."""

    @property
    def fixed_shape(self) -> tuple[int, ...] | None:
        """It is `None` for a scalar, and for a tensor with a size that only a launch decides."""
        sizes = tuple(size for size in self.shape or () if isinstance(size, int))
        return sizes if sizes == self.shape else None


@dataclass(frozen=True)
class Outline:
    file: str | None
    line: int | None
    parameters: tuple[HostParameter, ...]
    buffers: tuple[TileBuffer, ...] = ()
    operations: tuple[TileOperation, ...] = ()
    flops: int | None = None
    multiplies: bool = False
    """Whether it has a matrix product, even one whose `flops` are unknown."""
    first_launch: FirstLaunch | None = None
    writes_elsewhere: bool = False


@dataclass(frozen=True)
class Sum:
    dtype: str
    accum: str
    length: int = 1
    step: int = 1


@dataclass(frozen=True)
class Anatomy:
    """What explains a wrong output: the kernel's tiles and its sums."""

    tiles: Mapping[int, list[int]] = field(default_factory=dict)
    """The part of an output that one block writes, by the index of the parameter."""
    on_chip: tuple[tuple[int | str, ...], ...] = ()
    """The shapes of the buffers that the kernel allocates."""
    sums: tuple[Sum, ...] = ()

    @property
    def tile_sides(self) -> set[int]:
        shapes = (*self.on_chip, *self.tiles.values())
        return {side for shape in shapes for side in shape if isinstance(side, int)}

    def reduction(self, input_sizes: set[int], output_dtype: str) -> Reduction:
        """Returns the sum that gathers the most error, with the coarsest terms of any.

        Attention sums in fp32 after a product of fp16, and is only as exact as that product.
        """
        found = max(self.sums, key=_rounding, default=Sum(output_dtype, output_dtype))
        padded = (size for size in input_sizes if 0 < abs(size - found.length) < found.step)
        length = found.length if found.length in input_sizes else max(padded, default=found.length)
        coarsest = min((found.dtype, *(one.dtype for one in self.sums)), key=_fraction_bits)
        return Reduction(coarsest, found.accum, length, ragged=length != found.length)


def _rounding(found: Sum) -> tuple[float, int]:
    return math.sqrt(found.length - 1) * 2.0 ** -_fraction_bits(found.accum), found.length


def _fraction_bits(dtype: str) -> int:
    return 3 if dtype.startswith("float8") else _FRACTION_BITS.get(dtype, 23)
