"""A recorded block's buffers at any of its steps."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ktui.model.simulation import RecordedBuffer, Recording


@dataclass(frozen=True)
class BufferState:
    """Its arrays are folded to rows and columns. The last axis runs across."""

    values: NDArray[Any]
    unwritten: NDArray[np.bool_]
    changed: NDArray[np.bool_]
    """Where this very step changed it."""


def state_after(recording: Recording, step: int, buffer: RecordedBuffer) -> BufferState:
    values, unwritten = _contents(recording, step, buffer)
    before, was_unwritten = _contents(recording, step - 1, buffer)
    is_same = ((values == before) | (np.isnan(values) & np.isnan(before))) & ~was_unwritten
    shape = (-1, buffer.shape[-1] if buffer.shape else 1)
    return BufferState(
        values.reshape(shape), unwritten.reshape(shape), (~is_same & ~unwritten).reshape(shape)
    )


def _contents(
    recording: Recording, step: int, buffer: RecordedBuffer
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    count = math.prod(buffer.shape)
    for earlier in reversed(recording.steps[: step + 1]):
        for contents in earlier.contents:
            if contents.buffer == buffer.name:
                unwritten = np.frombuffer(contents.unwritten or bytes(count), np.bool_)
                return np.frombuffer(contents.values, buffer.held_as), unwritten
    return np.zeros(count), np.ones(count, np.bool_)
