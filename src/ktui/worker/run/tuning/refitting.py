"""Fits the script's launch to a config that takes tensors of other shapes."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch

from ktui.worker.run.adapter.kernel import HostKernel
from ktui.worker.run.adapter.outline import HostParameter
from ktui.worker.run.correctness.inputs import Sizes, inputs_for
from ktui.worker.run.correctness.own_reference import NO_REFERENCE, Reference
from ktui.worker.run.correctness.recorder import Expectation, RecordedLaunch
from ktui.worker.run.tensors.snapshots import copies


def is_another_problem(launch: RecordedLaunch, kernel: HostKernel) -> bool:
    """It is not if only unchecked outputs change, such as the partial sums of a split."""
    return not set(_reshaped(launch, kernel)) <= launch.unchecked


def refit(
    launch: RecordedLaunch, kernel: HostKernel, reference_for: Callable[[int], Reference | None]
) -> RecordedLaunch:
    """Raises `ValueError` with the reason why it cannot be run."""
    old, new = (one.parameters for one in (launch.kernel, kernel))
    if list(map(_kind, old)) != list(map(_kind, new)):
        raise ValueError("Its tensors differ from the script's in type or number. Sweep it by itself.")
    if not _reshaped(launch, kernel):
        return launch
    if not is_another_problem(launch, kernel):
        reshaped = set(_reshaped(launch, kernel))
        alike = {index: known for index, known in launch.expected.items() if index not in reshaped}
        return RecordedLaunch(
            kernel, inputs_for(kernel, launch.inputs, {}), expected=alike, poisoned=launch.poisoned
        )
    references = {output: reference_for(output) for output in launch.expected.keys() - launch.unchecked}
    sizes, settled = _size_changes(launch, kernel)
    refitted = RecordedLaunch(kernel, inputs_for(kernel, launch.inputs, sizes), poisoned=launch.poisoned)
    for output, reference in references.items():
        if reference is None:
            raise ValueError(f"It has other shapes than the script's. {NO_REFERENCE}")
        try:
            expected = reference(copies(refitted.inputs), settled, _argument_changes(launch, kernel))
        except Exception as error:  # The user's own code, at a shape that it was not written for.
            raise ValueError(f"The reference fails at this shape: {error}") from error
        shape = _shape_for(new[output], launch.expected[output].tensor)
        if expected.numel() != torch.Size(shape).numel():
            raise ValueError("The reference does not follow this shape. Name one with --reference.")
        known = launch.expected[output]
        tolerated = known.tolerated * expected.numel() // known.tensor.numel()
        refitted.expected[output] = Expectation(expected.reshape(shape), known.rtol, known.atol, tolerated)
    return refitted


def _kind(parameter: HostParameter) -> tuple[str, int | None]:
    return parameter.dtype, None if parameter.shape is None else len(parameter.shape)


def _reshaped(launch: RecordedLaunch, kernel: HostKernel) -> list[int]:
    pairs = zip(launch.kernel.parameters, kernel.parameters, strict=False)
    return [index for index, (old, new) in enumerate(pairs) if old.shape != new.shape]


def _shape_for(parameter: HostParameter, earlier: Any) -> list[int]:
    return [
        new if isinstance(new, int) else old
        for new, old in zip(parameter.shape or (), earlier.shape, strict=True)
    ]


def _size_changes(launch: RecordedLaunch, kernel: HostKernel) -> tuple[Sizes, Sizes]:
    """The least that each size becomes; and those that become the same on every axis that had them."""
    becomes: dict[int, set[int]] = defaultdict(set)
    for old, new in zip(launch.kernel.parameters, kernel.parameters, strict=True):
        for before, after in zip(old.shape or (), new.shape or (), strict=True):
            if isinstance(before, int) and isinstance(after, int):
                becomes[before].add(after)
    least = {size: min(found) for size, found in becomes.items() if min(found) != size}
    return least, {size: new for size, new in least.items() if len(becomes[size]) == 1}


def _argument_changes(launch: RecordedLaunch, kernel: HostKernel) -> dict[str, tuple[Any, Any]]:
    old, new = (one.recipe.arguments if one.recipe else {} for one in (launch.kernel, kernel))
    return {name: (value, new[name]) for name, value in old.items() if type(value) is int and name in new}
