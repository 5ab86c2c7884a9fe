"""What the GPUs did in a whole program's trace: each kernel's time, and the gaps with nothing to do."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ktui.analysis.timeline.stretches import Stretches
from ktui.analysis.timeline.totals import Range
from ktui.model.kernel_names import short_names
from ktui.model.timeline import DEVICE_PIPES, KERNEL_PIPE, Array, Lane, Timeline, Totals

LISTED_GAPS = 100


@dataclass(frozen=True)
class KernelTime:
    site: int
    count: int
    total: int


@dataclass(frozen=True)
class DeviceTime:
    name: str
    span: int
    """From the start of its first work to the end of its last."""
    busy: int
    """With a kernel or a copy."""
    in_kernels: int
    gaps: int


@dataclass(frozen=True)
class Gap:
    device: str
    start: int
    length: int
    after: int
    before: int
    """The events that end where it starts, and that start where it ends."""


@dataclass(frozen=True)
class GpuWork:
    kernels: Sequence[KernelTime]
    """The longest in all first."""
    devices: Sequence[DeviceTime]
    gaps: Sequence[Gap]
    """The longest, and those first."""
    names: Mapping[int, str]
    """A short name for each site that runs on a device."""

    @property
    def total(self) -> int:
        return sum(kernel.total for kernel in self.kernels)


def gpu_work(timeline: Timeline, totals: Totals, ranges: Sequence[Range]) -> GpuWork | None:
    """Returns `None` for a trace that has no kernels. `totals` are those of the same `ranges`."""
    is_kernel = np.array([site.pipe == KERNEL_PIPE for site in timeline.sites], bool)
    if timeline.unit != "ns" or not is_kernel.any():
        return None
    on_device = np.array([site.pipe in DEVICE_PIPES for site in timeline.sites], bool)
    ran = np.flatnonzero(is_kernel & ((totals.hits > 0) | (totals.latency > 0))).tolist()
    kernels = [KernelTime(site, int(totals.hits[site]), int(totals.latency[site])) for site in ran]
    groups: dict[str, list[Lane]] = defaultdict(list)
    for lane in timeline.lanes:
        groups[lane.group].append(lane)
    devices, gaps = [], list[Gap]()
    for name, lanes in groups.items():
        work = _events(timeline, lanes, on_device)
        in_kernels = _covered(timeline, work[is_kernel[timeline.events.site[work]]]).within(ranges).length
        busy = _covered(timeline, work)
        if busy.length:
            span = Stretches(busy.starts[:1], busy.ends[-1:]).within(ranges).length
            idle = Stretches(busy.ends[:-1], busy.starts[1:]).within(ranges)
            devices.append(DeviceTime(name, span, span - idle.length, in_kernels, len(idle.starts)))
            gaps += _longest_gaps(timeline, name, idle, work)
    short = short_names(timeline.sites[site].text for site in np.flatnonzero(is_kernel).tolist())
    texts = ((site, timeline.sites[site].text) for site in np.flatnonzero(on_device).tolist())
    return GpuWork(
        sorted(kernels, key=lambda kernel: -kernel.total),
        devices,
        sorted(gaps, key=lambda gap: -gap.length)[:LISTED_GAPS],
        {site: short.get(text, text) for site, text in texts},
    )


def _events(timeline: Timeline, lanes: Sequence[Lane], wanted: Array) -> Array:
    site = timeline.events.site
    found = [lane.first + np.flatnonzero(wanted[site[lane.first : lane.stop]]) for lane in lanes]
    return np.concatenate(found, dtype=np.int32)


def _covered(timeline: Timeline, events: Array) -> Stretches:
    start = timeline.events.start[events]
    return Stretches(start, start + timeline.events.duration[events])


def _longest_gaps(timeline: Timeline, device: str, idle: Stretches, work: Array) -> Iterator[Gap]:
    longest = np.argsort(idle.starts - idle.ends, kind="stable")[:LISTED_GAPS].copy()
    starts, ends, events = idle.starts[longest], idle.ends[longest], timeline.events
    earlier = _nearest(events.start[work] + events.duration[work], starts, back=True)
    later = _nearest(events.start[work], ends, back=False)
    for start, end, after, before in zip(starts, ends, work[earlier], work[later], strict=True):
        yield Gap(device, int(start), int(end - start), int(after), int(before))


def _nearest(values: Array, times: Array, back: bool) -> Array:
    """Returns for each time where the last value up to it is, or else the first from it on."""
    order = np.argsort(values, kind="stable")
    places = values.searchsorted(times, "right" if back else "left", sorter=order)
    return order.take(places - 1 if back else places, mode="clip")
