"""Chooses smaller sizes for a script that is too large for the CPU preview.

The sizes are changed where the script spells them, so its own inputs, reference and checks still apply.
"""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from ktui.model.errors import InputError
from ktui.model.kernel import Build
from ktui.model.script import Script
from ktui.worker.jobs.literals import named_numbers, numbers_in

_LEAST_SIZE = 512
_LARGEST_TILE = 1024
_LEAST_DYNAMIC_SIZE = 4096
"""Where a side is known only at launch, any number from here on is taken to be a size."""
_LEAST_UNIT = 128
_TILES = (2, 4, 8)
"""Sizes that differ still do, and each takes more than one step."""
_BATCH = re.compile(r"b|bs|batch(_?size)?", re.IGNORECASE)
"""A batch is too small a number to be told from others, so it goes by its name."""
_SMALL_BATCH = 2
_NUMBER = re.compile(r"(?<![\d.])\d{1,18}(?![\d.])")


def at_small_shape(build: Build) -> Script:
    """Returns the build's script with its `sizes` chosen. It raises if there is none to change."""
    script = build.script
    words = " ".join([*script.args, script.call or "", *map(repr, script.overrides.values())])
    spelt = set(map(int, _NUMBER.findall(words)))
    source = next(iter(build.sources.values()), "")
    try:
        spelt |= numbers_in(source)
    except SyntaxError:
        raise InputError(f"{script.label} is not Python, so its sizes cannot be changed.") from None
    on_chip, threads = set(), {kernel.resources.threads or 1 for kernel in build.kernels}
    for buffer in (one for kernel in build.kernels for one in kernel.buffers if one.space != "global"):
        on_chip |= {side for side in buffer.shape if isinstance(side, int) and 0 < side <= _LARGEST_TILE}
    sides = {side for kernel in build.kernels for one in kernel.parameters for side in one.shape or ()}
    sizes = _sizes_among({number for number in spelt - on_chip - threads if number >= _LEAST_SIZE}, sides)
    unit, changes = math.lcm(_LEAST_UNIT, *on_chip), dict[int | str, int]()
    for rank, size in enumerate(sorted(sizes)):
        # A ragged size stays ragged.
        if (smaller := _TILES[min(rank, len(_TILES) - 1)] * unit + size % unit) < size:
            changes[size] = smaller
    for name, value in sorted(named_numbers(source)):
        if _BATCH.fullmatch(name) and value in sides and _SMALL_BATCH < value < _LEAST_SIZE:
            changes[name] = _SMALL_BATCH
    if not changes:
        cause = f"{script.label} spells out no size of its kernels' tensors that could be smaller."
        raise InputError(cause, "Change its sizes in the script, or with its own arguments.")
    return replace(script, sizes=changes)


def _sizes_among(numbers: Collection[int], sides: Collection[int | str]) -> set[int]:
    """A side that is a product, such as batch × length, is changed through its largest factor."""
    sizes = set()
    for side in sides:
        if isinstance(side, str):
            sizes |= {number for number in numbers if number >= _LEAST_DYNAMIC_SIZE}
        elif factors := [number for number in numbers if side and side % number == 0]:
            sizes.add(max(factors))
    return sizes


def resized_options(script: Script) -> Script:
    """Applies its `sizes` to all but its text, which is changed as the host loads it."""
    if not script.sizes:
        return script

    def resized(text: str) -> str:
        return _NUMBER.sub(lambda number: str(script.sizes.get(int(number[0]), number[0])), text)

    def resized_id(test: str) -> str:
        function, bracket, parameters = test.partition("[")
        return function + bracket + resized(parameters)

    tests = script.entry.tests and tuple(map(resized_id, script.entry.tests))
    return replace(
        script,
        # A number within a word may be part of a file's name.
        args=tuple(resized(arg) if re.fullmatch(r"(-[\w-]+=)?[\d,x]+", arg) else arg for arg in script.args),
        call=script.call and resized(script.call),
        overrides={
            name: script.sizes.get(value, value) if type(value) is int else value
            for name, value in script.overrides.items()
        },
        entry=replace(script.entry, tests=tests),
        device="cpu",
    )


def sizes_text(sizes: Mapping[int | str, int]) -> str:
    return ", ".join(f"{old} → {new}" for old, new in sizes.items())
