"""rocprof-compute's metrics under its own names, worked out from one dispatch's counters.

AMD's tables give the mean of each over the dispatches. The formulas are those of CDNA GPUs.
"""

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Mapping

from ktui.model.report import Metric
from ktui.vendors.amd.reports.device import Device

MATRIX_TYPES = {
    "F6F4": "F6F4",
    "F8": "F8",
    "BF16": "BF16",
    "F16": "F16",
    "F32": "F32",
    "F64": "F64",
    "I8": "Int8",
}
INSTRUCTION_CLASSES = ("VALU", "VMEM", "LDS", "MFMA", "SALU", "SMEM", "Branch")
ARITHMETIC = tuple(f"F{bits}-{op}" for bits in (16, 32, 64) for op in ("ADD", "MUL", "FMA", "Trans"))

_CDNA3 = {"F8": 4096, "BF16": 2048, "F16": 2048, "F32": 256, "F64": 256, "I8": 4096}
_MATRIX_OPERATIONS_PER_CYCLE = {
    "gfx908": {"BF16": 512, "F16": 1024, "F32": 256, "I8": 1024},
    "gfx90a": {"BF16": 1024, "F16": 1024, "F32": 256, "F64": 256, "I8": 1024},
    **dict.fromkeys(("gfx940", "gfx941", "gfx942"), _CDNA3),
    "gfx950": {"F6F4": 16384, "F8": 8192, "BF16": 4096, "F16": 4096, "F32": 256, "F64": 128, "I8": 8192},
}
"""Of one CU, for dense products, from the data sheets."""
_LANES = 64
_OPERATIONS_PER_MOP = 512
_LDS_BYTES_PER_CYCLE = 128
_LDS_BANKS = 32
_SPELLING = re.compile(r"_sum$|(?<=^TCC_EA)0", re.IGNORECASE)
_DERIVED = {
    "L2CACHEHIT": "L2 Cache Hit Rate",
    "VALUBUSY": "VALU Utilization",
    "SALUBUSY": "SALU Utilization",
    "MFMAUTIL": "MFMA Utilization",
}
"""The counters that rocprofv3 works out itself, which stand in where their parts were not collected."""

Formula = Callable[[], float]


def peak_name(name: str) -> str:
    return f"{name}, peak"


def matrix_name(kind: str) -> str:
    return f"MFMA {'IOPs' if kind == 'I8' else 'FLOPs'} ({MATRIX_TYPES[kind]})"


def active_units(busy_simds: float, device: Device) -> float:
    """AMD's estimate of the CUs at work. Its tables apply this to the mean of `Busy SIMDs`."""
    if not (math.isfinite(busy_simds) and device.waves_per_unit and device.compute_units):
        return math.nan
    simds, slots = round(busy_simds), device.waves_per_unit
    return int(min(8 * simds / slots + min(simds % slots, 8), device.compute_units))


def derive(counters: Mapping[str, float], duration_ns: float | None, device: Device) -> dict[str, Metric]:
    """Returns every metric whose counters were collected."""
    dispatch = _Dispatch(counters, duration_ns, device)
    metrics = {
        name: Metric(dispatch.count[key], "%") for key, name in _DERIVED.items() if key in dispatch.count
    }
    is_rdna = device.arch.startswith("gfx1")
    for name, unit, formula in dispatch.counts() if is_rdna else (*dispatch.counts(), *dispatch.rates()):
        with contextlib.suppress(KeyError, ZeroDivisionError):
            if math.isfinite(value := formula()):
                metrics[name] = Metric(value, unit)
    return metrics


class _Dispatch:
    """A counter that is missing raises `KeyError`, and what else is unknown is NaN."""

    def __init__(self, counters: Mapping[str, float], duration_ns: float | None, device: Device) -> None:
        self.count = {_SPELLING.sub("", name).upper(): value for name, value in counters.items()}
        self._device = device
        self._ns = duration_ns or math.nan
        self._units = device.compute_units or math.nan
        self._gigahertz = (device.megahertz or math.nan) / 1000
        self._cycles = self.count.get("GRBM_GUI_ACTIVE", math.nan) / (device.dies or math.nan)

    def counts(self) -> Iterator[tuple[str, str, Formula]]:
        """Yields the metrics that mean the same on every generation."""
        count = self.count
        for name in INSTRUCTION_CLASSES:
            yield name, "instructions", self._counter(f"SQ_INSTS_{name.upper()}")
        yield "Instructions", "instructions", self._counter("SQ_INSTS")
        yield "Total Wavefronts", "waves", self._counter("SQ_WAVES")
        yield "Saved Wavefronts", "waves", self._counter("SQ_WAVES_SAVED")
        yield "Restored Wavefronts", "waves", self._counter("SQ_WAVES_RESTORED")
        yield "Instructions per wavefront", "", lambda: count["SQ_INSTS"] / count["SQ_WAVES"]
        yield "Bank Conflict", "cycles", self._counter("SQ_LDS_BANK_CONFLICT")
        yield "Index Accesses", "cycles", self._counter("SQ_LDS_IDX_ACTIVE")
        yield "L2-Fabric Read", "B", self._read_bytes
        yield "L2-Fabric Write", "B", self._written_bytes
        yield "L2-Fabric Read BW", "GB/s", lambda: self._read_bytes() / self._ns
        yield "L2-Fabric Write BW", "GB/s", lambda: self._written_bytes() / self._ns
        yield (
            peak_name("L2-Fabric Read BW"),
            "GB/s",
            lambda: self._device.hbm_gigabytes_per_second or math.nan,
        )
        yield "L2 Cache Hit Rate", "%", lambda: self._hit_percent("TCC_HIT", "TCC_MISS")
        yield "LDS Bank Conflicts/Access", "", lambda: count["SQ_LDS_BANK_CONFLICT"] / self._lds_cycles()

    def rates(self) -> Iterator[tuple[str, str, Formula]]:
        yield from self._arithmetic()
        yield from self._scheduling()
        yield from self._lds()
        yield from self._caches()

    def _arithmetic(self) -> Iterator[tuple[str, str, Formula]]:
        count = self.count
        for name in ARITHMETIC:
            yield name, "instructions", self._counter(_arithmetic_counter(name))
        yield "Conversion", "instructions", self._counter("SQ_INSTS_VALU_CVT")

        def float_operations() -> float:
            return sum(count[_arithmetic_counter(name)] * (2 if "FMA" in name else 1) for name in ARITHMETIC)

        yield "VALU FLOPs", "GFLOP/s", lambda: _LANES * float_operations() / self._ns
        yield peak_name("VALU FLOPs"), "GFLOP/s", self._peak(2 * _LANES)
        integers = ("SQ_INSTS_VALU_INT32", "SQ_INSTS_VALU_INT64")
        yield "VALU IOPs", "GIOP/s", self._per_ns(_LANES, *integers)
        for kind, operations in _MATRIX_OPERATIONS_PER_CYCLE.get(self._device.arch, {}).items():
            rate = self._per_ns(_OPERATIONS_PER_MOP, f"SQ_INSTS_VALU_MFMA_MOPS_{kind}")
            yield matrix_name(kind), "GFLOP/s", rate
            yield peak_name(matrix_name(kind)), "GFLOP/s", self._peak(operations)

    def _scheduling(self) -> Iterator[tuple[str, str, Formula]]:
        count = self.count
        yield "SALU Utilization", "%", self._busy("SQ_ACTIVE_INST_SCA")
        yield "VALU Utilization", "%", self._busy("SQ_ACTIVE_INST_VALU")
        # This one counts the cycles of each of a CU's four SIMDs.
        yield "MFMA Utilization", "%", lambda: self._busy("SQ_VALU_MFMA_BUSY_CYCLES")() / 4
        yield "VMEM Utilization", "%", self._busy("SQ_ACTIVE_INST_FLAT", "SQ_ACTIVE_INST_VMEM")
        yield "Branch Utilization", "%", self._busy("SQ_ACTIVE_INST_MISC")
        yield "VALU Active Threads", "", lambda: count["SQ_THREAD_CYCLES_VALU"] / count["SQ_ACTIVE_INST_VALU"]
        yield "IPC", "", lambda: count["SQ_INSTS"] / count["SQ_BUSY_CU_CYCLES"]
        yield "Kernel Time (Nanosec)", "ns", lambda: self._ns
        yield "Kernel Time (Cycles)", "cycles", lambda: self._cycles
        # These count in fours, the cycles that a wave of 64 takes to pass through a SIMD.
        yield "Wave Cycles", "cycles", self._counter("SQ_WAVE_CYCLES", 4)
        yield "Dependency Wait Cycles", "cycles", self._counter("SQ_WAIT_ANY", 4)
        yield "Issue Wait Cycles", "cycles", self._counter("SQ_WAIT_INST_ANY", 4)
        yield "Active Cycles", "cycles", self._counter("SQ_ACTIVE_INST_ANY", 4)

        def resident_waves() -> float:
            return (count.get("SQ_LEVEL_WAVES_ACCUM") or 4 * count["SQ_WAVE_CYCLES"]) / self._cycles

        yield "Wavefront Occupancy", "waves", resident_waves
        yield "Busy SIMDs", "", lambda: 4 * count["SQ_BUSY_CU_CYCLES"] / self._cycles
        yield (
            "Active CUs",
            "",
            lambda: active_units(4 * count["SQ_BUSY_CU_CYCLES"] / self._cycles, self._device),
        )
        yield (
            peak_name("Wavefront Occupancy"),
            "waves",
            lambda: (self._device.waves_per_unit or math.nan) * self._units,
        )

    def _lds(self) -> Iterator[tuple[str, str, Formula]]:
        count = self.count
        yield "LDS Utilization", "%", self._busy("SQ_LDS_IDX_ACTIVE")
        yield "LDS Access Rate", "%", lambda: 2 * self._busy("SQ_ACTIVE_INST_LDS")()
        yield (
            "LDS Bank Conflict Rate",
            "%",
            lambda: 100 * count["SQ_LDS_BANK_CONFLICT"] / self._lds_cycles() / _LDS_BANKS,
        )
        yield "Theoretical Bandwidth", "B", lambda: self._lds_cycles() * _LDS_BYTES_PER_CYCLE
        yield (
            "Theoretical LDS Bandwidth",
            "GB/s",
            lambda: self._lds_cycles() * _LDS_BYTES_PER_CYCLE / self._ns,
        )
        yield peak_name("Theoretical LDS Bandwidth"), "GB/s", self._peak(_LDS_BYTES_PER_CYCLE)
        yield "LDS Latency", "cycles", lambda: count["SQ_INST_LEVEL_LDS_ACCUM"] / count["SQ_INSTS_LDS"]
        yield "Atomic Return Cycles", "cycles", self._counter("SQ_LDS_ATOMIC_RETURN")
        yield "Addr Conflict", "cycles", self._counter("SQ_LDS_ADDR_CONFLICT")
        yield "Unaligned Stall", "cycles", self._counter("SQ_LDS_UNALIGNED_STALL")
        yield "Mem Violations", "accesses", self._counter("SQ_LDS_MEM_VIOLATIONS")

    def _caches(self) -> Iterator[tuple[str, str, Formula]]:
        count, device = self.count, self._device
        line = 64 if device.arch in ("gfx906", "gfx908", "gfx90a") else 128
        to_l2 = [f"TCP_TCC_{kind}_REQ" for kind in ("READ", "WRITE", "ATOMIC_WITH_RET", "ATOMIC_WITHOUT_RET")]

        def l1_hit_percent() -> float:
            return 100 - 100 * sum(count[name] for name in to_l2) / count["TCP_TOTAL_CACHE_ACCESSES"]

        yield "vL1D Cache Hit Rate", "%", l1_hit_percent
        yield "vL1D Cache BW", "GB/s", self._per_ns(line, "TCP_TOTAL_CACHE_ACCESSES")
        yield "vL1D Utilization", "%", lambda: 100 * count["TCP_GATE_EN2"] / count["TCP_GATE_EN1"]
        yield "vL1D Cache Accesses", "accesses", self._counter("TCP_TOTAL_CACHE_ACCESSES")
        yield (
            "L2 Utilization",
            "%",
            lambda: 100 * count["TCC_BUSY"] / self._cycles / (device.l2_channels or math.nan),
        )
        yield peak_name("vL1D Cache BW"), "GB/s", self._peak(line)
        yield (
            "vL1D Coalescing",
            "%",
            lambda: 100 * 16 * count["TA_TOTAL_WAVEFRONTS"] / count["TCP_TOTAL_ACCESSES"],
        )
        yield (
            "L2 Cache BW",
            "GB/s",
            self._per_ns(64 if device.arch in ("gfx906", "gfx908") else 128, "TCC_REQ"),
        )
        yield (
            peak_name("L2 Cache BW"),
            "GB/s",
            lambda: self._gigahertz * line * (device.l2_channels or math.nan),
        )
        yield "L2-Fabric Read Latency", "cycles", lambda: count["TCC_EA_RDREQ_LEVEL"] / count["TCC_EA_RDREQ"]
        yield "L2-Fabric Write Latency", "cycles", lambda: count["TCC_EA_WRREQ_LEVEL"] / count["TCC_EA_WRREQ"]
        yield "sL1D Cache Hit Rate", "%", lambda: self._hit_percent("SQC_DCACHE_HITS", "SQC_DCACHE_MISSES")
        yield "sL1D Cache BW", "GB/s", self._per_ns(64, "SQC_DCACHE_REQ")
        yield "L1I Hit Rate", "%", lambda: self._hit_percent("SQC_ICACHE_HITS", "SQC_ICACHE_MISSES")
        yield "L1I BW", "GB/s", self._per_ns(64, "SQC_ICACHE_REQ")
        yield "L1I Fetch Latency", "cycles", lambda: count["SQ_IFETCH_LEVEL_ACCUM"] / count["SQ_IFETCH"]

    def _counter(self, name: str, scale: float = 1) -> Formula:
        return lambda: self.count[name] * scale

    def _per_ns(self, scale: float, *names: str) -> Formula:
        return lambda: scale * sum(self.count[name] for name in names) / self._ns

    def _busy(self, *names: str) -> Formula:
        return lambda: 100 * sum(self.count[name] for name in names) / (self._cycles * self._units)

    def _peak(self, per_unit_and_cycle: float) -> Formula:
        return lambda: per_unit_and_cycle * self._units * self._gigahertz

    def _hit_percent(self, hits: str, misses: str) -> float:
        return 100 * self.count[hits] / (self.count[hits] + self.count[misses])

    def _lds_cycles(self) -> float:
        return self.count["SQ_LDS_IDX_ACTIVE"] - self.count["SQ_LDS_BANK_CONFLICT"]

    def _read_bytes(self) -> float:
        count, arch = self.count, self._device.arch
        if "FETCH_SIZE" in count:
            return count["FETCH_SIZE"] * 1024
        # Requests of 128 bytes came with CDNA 3, and CDNA 4 counts them under another name.
        if arch in ("gfx906", "gfx908", "gfx90a"):
            large = 0.0
        else:
            large = count["TCC_BUBBLE" if arch.startswith("gfx94") else "TCC_EA_RDREQ_128B"]
        small = count["TCC_EA_RDREQ_32B"]
        return 128 * large + 64 * (count["TCC_EA_RDREQ"] - large - small) + 32 * small

    def _written_bytes(self) -> float:
        count = self.count
        if "WRITE_SIZE" in count:
            return count["WRITE_SIZE"] * 1024
        return 32 * (count["TCC_EA_WRREQ"] + count["TCC_EA_WRREQ_64B"])


def _arithmetic_counter(name: str) -> str:
    width, _, operation = name.upper().partition("-")
    return f"SQ_INSTS_VALU_{operation}_{width}"
