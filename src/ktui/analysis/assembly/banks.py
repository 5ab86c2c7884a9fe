"""Bank conflicts in a workgroup's shared memory, and the layouts that remove them."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ktui.model.layout import Access, Addresses, Banks, Fix

Array = NDArray[Any]
Remap = Callable[[Array], Array]

_PITCHES = tuple(2**power for power in range(5, 14))
_PAD_STEPS = (1, 2, 3, 4, 8, 16)
_SHORTLIST = 8
_NEIGHBOURS = 8


@functools.lru_cache(maxsize=64)
def _phase_lanes(banks: Banks) -> Array:
    return np.array(banks.phases)


def bank_loads(addresses: Array, active: Array, width: int, banks: Banks, broadcast: bool) -> Array:
    """For each wave, phase and bank, how many turns it takes. Lanes that share a word share a turn."""
    lanes = _phase_lanes(banks)
    words = addresses[:, lanes, None] // banks.bank_bytes + np.arange(-(-width // banks.bank_bytes))
    words = np.sort(np.where(active[:, lanes, None], words, -1).reshape(len(addresses) * len(lanes), -1))
    counted = words >= 0
    if broadcast:
        counted[:, 1:] &= words[:, 1:] != words[:, :-1]
    slots = words % banks.count + np.arange(len(words))[:, None] * banks.count
    loads = np.bincount(slots[counted], minlength=len(words) * banks.count)
    return loads.reshape(len(addresses), len(lanes), banks.count)


def worst_conflict(
    addresses: Addresses,
    offsets: Iterable[int],
    width: int,
    banks: Banks,
    broadcast: bool,
    remap: Remap = lambda addresses: addresses,
) -> int:
    """Each of two addresses in one instruction has its own turns."""
    loads = (
        bank_loads(remap(addresses.values + o), addresses.active, width, banks, broadcast) for o in offsets
    )
    return max(1, *(int(load.max()) for load in loads))


def _ways_after(access: Access, remap: Remap) -> int:
    assert access.addresses and access.banks
    return worst_conflict(
        access.addresses, access.offsets, access.width, access.banks, access.kind != "atomic", remap
    )


def conflicting_lanes(access: Access, offset: int) -> Array:
    """For each lane, the turns that its most crowded bank takes in its phase."""
    assert access.addresses and access.banks
    banks, values = access.banks, access.addresses.values + offset
    loads = bank_loads(values, access.addresses.active, access.width, banks, access.kind != "atomic")
    lanes = _phase_lanes(banks)
    phase = np.empty(values.shape[1], int)
    phase[lanes] = np.arange(len(lanes))[:, None]
    words = values[:, :, None] // banks.bank_bytes + np.arange(-(-access.width // banks.bank_bytes))
    return np.asarray(
        loads[np.arange(len(values))[:, None, None], phase[None, :, None], words % banks.count].max(2)
    )


def extent(access: Access) -> tuple[int, int]:
    """The first byte touched, and the one after the last."""
    assert access.addresses
    touched = access.addresses.values[access.addresses.active]
    return int(touched.min()) + min(access.offsets), int(touched.max()) + max(access.offsets) + access.width


def contended_segments(access: Access) -> dict[int, list[int]]:
    """The segments that waves on different ports both use, each with those waves."""
    banks, addresses = access.banks, access.addresses
    if banks is None or addresses is None or banks.segment_bytes is None:
        return {}
    users: dict[int, list[int]] = {}
    for wave, (values, active) in enumerate(zip(addresses.values, addresses.active, strict=True)):
        first = values[active, None] + access.offsets
        for segment in np.unique(np.array([first, first + access.width - 1]) // banks.segment_bytes).tolist():
            users.setdefault(segment, []).append(wave)
    return {s: waves for s, waves in sorted(users.items()) if len({wave % banks.ports for wave in waves}) > 1}


def find_fixes(access: Access, others: Sequence[Access]) -> list[Fix]:
    """The best padding and the best swizzle, where they help. Both also move the `others` in its bytes."""
    if access.addresses is None or (access.conflict_ways or 1) == 1:
        return []
    neighbours = _neighbours(access, others)
    origin = min(extent(member)[0] for member in (access, *neighbours))
    unit = max(4, *(1 << (member.width - 1).bit_length() for member in (access, *neighbours)))
    fixes = []
    for kind, candidates in (("padding", _paddings(access, origin, unit)), ("swizzle", _swizzles(unit))):
        tried = [(_ways_after(access, remap), cost, text, remap) for cost, text, remap in candidates]
        fewest = min(entry[0] for entry in tried)
        shortlist = sorted((entry for entry in tried if entry[0] == fewest), key=lambda entry: entry[1])
        scored = [
            (max((_ways_after(other, remap) for other in neighbours), default=0), cost, text)
            for _, cost, text, remap in shortlist[:_SHORTLIST]
        ]
        worst, _, text = min(scored)
        if fewest < (access.conflict_ways or 1):
            fixes.append(Fix("padding" if kind == "padding" else "swizzle", text, fewest, worst or None))
    return fixes


def _neighbours(access: Access, others: Sequence[Access]) -> list[Access]:
    """One access for each other pattern of addresses within the same bytes."""
    start, end = extent(access)
    found: dict[tuple[str, int], Access] = {}
    for other in others:
        key = ((other.formula or "").rsplit(" + ", 1)[0], other.width)
        if other is not access and other.addresses and other.banks and not other.is_tile and key not in found:
            low, high = extent(other)
            if low < end and start < high:
                found[key] = other
        if len(found) == _NEIGHBOURS:
            break
    return list(found.values())


def _paddings(access: Access, origin: int, unit: int) -> Iterator[tuple[float, str, Remap]]:
    assert access.addresses
    values, active = access.addresses.values, access.addresses.active
    wave = active.sum(axis=1).argmax()
    # A distance that only one pair of lanes has is no row's pitch.
    strides, counts = np.unique(np.abs(np.diff(values[wave][active[wave]])), return_counts=True)
    seen = [stride for stride in strides[counts > 1].tolist() if stride > unit and stride % unit == 0]
    for pitch in sorted({*_PITCHES, *seen[:4]}):
        for pad in (unit * step for step in _PAD_STEPS if unit * step <= pitch):
            remap = functools.partial(_pad, origin=origin, pitch=pitch, pad=pad)
            yield pad / pitch, f"pad each row of {pitch} bytes to {pitch + pad}", remap


def _pad(addresses: Array, origin: int, pitch: int, pad: int) -> Array:
    return np.asarray(addresses + (addresses - origin) // pitch * pad)


def _swizzles(unit: int) -> Iterator[tuple[float, str, Remap]]:
    lowest = unit.bit_length() - 1
    for low in range(lowest, lowest + 3):
        for bits in range(1, 7):
            for shift in range(max(low + bits, 7), 13):
                mask = 2**bits - 1
                remap = functools.partial(_swizzle, shift=shift, mask=mask, low=low)
                yield (
                    bits + shift / 16 + low / 256,
                    f"address ^= ((address >> {shift}) & {mask}) << {low}",
                    remap,
                )


def _swizzle(addresses: Array, shift: int, mask: int, low: int) -> Array:
    return np.asarray(addresses ^ (addresses >> shift & mask) << low)
