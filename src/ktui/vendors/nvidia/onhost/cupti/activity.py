"""The device's own record of each kernel, copy and fill."""

import contextlib
import ctypes
import time
from collections.abc import Iterator
from ctypes import (
    POINTER,
    c_char_p,
    c_int32,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

from ktui.vendors.nvidia.onhost.cupti.library import call, library, structure
from ktui.worker.run.adapter.instruments import DeviceWork

_MEMCPY, _MEMSET, _CONCURRENT_KERNEL = 1, 2, 10
_FLUSH_FORCED = 1
# CUPTI hands back a full buffer from a thread of its own, which would then wait for the interpreter's lock.
_BUFFER_BYTES = 8 * 2**20
_CLOCK_TOLERANCE = 0.01

# Each is as much of its record as has stayed the same since CUDA 11.
_Kernel = structure(
    "CUpti_ActivityKernel10",
    kind=c_uint32,
    cacheConfig=c_uint8,
    sharedMemoryConfig=c_uint8,
    registersPerThread=c_uint16,
    partitionedGlobalCacheRequested=c_uint32,
    partitionedGlobalCacheExecuted=c_uint32,
    **dict.fromkeys(("start", "end", "completed"), c_uint64),
    **dict.fromkeys(("deviceId", "contextId", "streamId"), c_uint32),
    **dict.fromkeys(("gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ"), c_int32),
    **dict.fromkeys(("staticSharedMemory", "dynamicSharedMemory"), c_int32),
    **dict.fromkeys(("localMemoryPerThread", "localMemoryTotal", "correlationId"), c_uint32),
    gridId=c_int64,
    name=c_char_p,
)
# A copy's record has these at the same places.
_Fill = structure(
    "CUpti_ActivityMemset4",
    kind=c_uint32,
    value=c_uint32,
    **dict.fromkeys(("bytes", "start", "end"), c_uint64),
    **dict.fromkeys(("deviceId", "contextId", "streamId", "correlationId"), c_uint32),
)

_lent: dict[int, ctypes.Array[c_uint64]] = {}
_filled: list[tuple[ctypes.Array[c_uint64], int]] = []


def _lend_buffer(address: Any, size: Any, most_records: Any) -> None:
    buffer = (c_uint64 * (_BUFFER_BYTES // 8))()
    _lent[ctypes.addressof(buffer)] = buffer
    address[0], size[0], most_records[0] = ctypes.addressof(buffer), _BUFFER_BYTES, 0


def _take_buffer(context: int, stream: int, address: int, size: int, used: int) -> None:
    # Any other was lent by a profiler that the script left running.
    if address in _lent:
        _filled.append((_lent.pop(address), used))


_CALLBACKS = (
    ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))(_lend_buffer),
    ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)(_take_buffer),
)


@contextlib.contextmanager
def recording() -> Iterator[list[DeviceWork]]:
    """The list is filled when the block ends, by which time the device must have finished."""
    work: list[DeviceWork] = []
    _filled.clear()
    with contextlib.ExitStack() as stack:
        call("cuptiActivityRegisterCallbacks", *_CALLBACKS)
        for kind in (_CONCURRENT_KERNEL, _MEMCPY, _MEMSET):
            call("cuptiActivityEnable", kind)
            stack.callback(call, "cuptiActivityDisable", kind)
        first = _clocks()
        yield work
        call("cuptiActivityFlushAll", _FLUSH_FORCED)
        last = _clocks()
    # torch.profiler leaves CUPTI counting the processor's cycles, not nanoseconds.
    tick_ns = (last[0] - first[0]) / (last[1] - first[1])
    tick_ns = 1.0 if abs(tick_ns - 1) < _CLOCK_TOLERANCE else tick_ns
    found = [one for buffer, used in _filled for one in _read(buffer, used, first[1], tick_ns)]
    work += [one for _, one in sorted(found, key=lambda pair: pair[0])]
    _filled.clear()


def _clocks() -> tuple[int, int]:
    """Returns nanoseconds and CUPTI's ticks at one moment: the least interrupted of a few tries."""
    tries = []
    for _ in range(5):
        ticks, before = c_uint64(), time.monotonic_ns()
        library().cuptiGetTimestamp(ctypes.byref(ticks))
        tries.append((time.monotonic_ns() - before, before, ticks.value))
    return min(tries)[1:]


def _read(
    buffer: ctypes.Array[c_uint64], used: int, origin: int, tick_ns: float
) -> Iterator[tuple[int, DeviceWork]]:
    """Yields each record with the number of the call that queued its work."""
    address = c_void_p()
    while not library().cuptiActivityGetNextRecord(buffer, c_size_t(used), ctypes.byref(address)):
        record = _Fill.from_address(address.value)
        if record.kind == _CONCURRENT_KERNEL:
            record = _Kernel.from_address(address.value)
        elif record.kind not in (_MEMCPY, _MEMSET):
            continue
        if not record.end:
            continue
        start, end = (record.start - origin) * tick_ns, (record.end - origin) * tick_ns
        if record.kind != _CONCURRENT_KERNEL:
            yield record.correlationId, DeviceWork(start, end)
            continue
        kernel = DeviceWork(
            start,
            end,
            (record.name or b"?").decode(errors="replace"),
            (record.gridX, record.gridY, record.gridZ),
            (record.blockX, record.blockY, record.blockZ),
            record.registersPerThread,
            record.staticSharedMemory + record.dynamicSharedMemory,
        )
        yield record.correlationId, kernel
