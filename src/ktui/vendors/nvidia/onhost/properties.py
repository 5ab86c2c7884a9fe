"""Asks the driver's library for what nvidia-smi does not print. No context is made on any device."""

import ctypes
import os
import uuid
from dataclasses import dataclass

from ktui.worker.core.calls import job
from ktui.worker.core.context import JobContext, JobError

# Values of CUdevice_attribute.
_WARP_SIZE = 10
_MULTIPROCESSOR_COUNT = 16
_L2_CACHE_SIZE = 38
_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97


@dataclass(frozen=True)
class Properties:
    compute_units: int | None
    wave_size: int | None
    shared_bytes: int | None
    l2_bytes: int | None


@dataclass(frozen=True)
class DriverFacts:
    cuda: str | None = None
    """The newest CUDA that the driver supports."""
    admin_only: str | None = None
    """The driver's RmProfilingAdminOnly."""
    capabilities: str | None = None
    """This user's effective capabilities, in hex."""


@job
def read(context: JobContext) -> dict[str, Properties]:
    """The devices are keyed by UUID, in the order in which CUDA numbers them."""
    # nvidia-smi lists every device, whatever this says.
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    cuda, count = _library(), ctypes.c_int()
    if status := cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        raise JobError("unavailable", f"The CUDA driver did not start: error {status}.")
    return dict(_properties(cuda, ordinal) for ordinal in range(count.value))


@job
def driver_facts(context: JobContext) -> DriverFacts:
    version = ctypes.c_int()
    try:
        _library().cuDriverGetVersion(ctypes.byref(version))
    except JobError:
        version.value = 0
    return DriverFacts(
        f"{version.value // 1000}.{version.value % 1000 // 10}" if version.value else None,
        _field("/proc/driver/nvidia/params", "RmProfilingAdminOnly"),
        _field("/proc/self/status", "CapEff"),
    )


def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise JobError("unavailable", f"The CUDA driver's library did not load: {error}.") from error


def _properties(cuda: ctypes.CDLL, ordinal: int) -> tuple[str, Properties]:
    device, identity = ctypes.c_int(), ctypes.create_string_buffer(16)
    cuda.cuDeviceGet(ctypes.byref(device), ordinal)
    cuda.cuDeviceGetUuid(identity, device)

    def attribute(number: int) -> int | None:
        value = ctypes.c_int()
        return None if cuda.cuDeviceGetAttribute(ctypes.byref(value), number, device) else value.value

    wanted = (_MULTIPROCESSOR_COUNT, _WARP_SIZE, _MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, _L2_CACHE_SIZE)
    return f"GPU-{uuid.UUID(bytes=identity.raw)}", Properties(*map(attribute, wanted))


def _field(path: str, name: str) -> str | None:
    try:
        with open(path) as lines:
            return next(
                (line.partition(":")[2].strip() for line in lines if line.startswith(f"{name}:")), None
            )
    except OSError:
        return None
