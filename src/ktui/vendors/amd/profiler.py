"""Runs a program under rocprofv3: a kernel trace for the scan, and counters for the deep stage."""

import re
from collections import Counter, deque

from ktui.hosts.host import Host
from ktui.hosts.tools import require_tool
from ktui.model.errors import InputError, KtuiError, SubjectError
from ktui.model.task import Task
from ktui.vendors.amd.reports import files as names
from ktui.vendors.amd.tools import ROCPROFV3
from ktui.vendors.features.profiler import Captured, NoCountersError, Profiler, Stage
from ktui.worker.jobs import files

# Each line is one run of the program: a run can count 8 events of the SQ block, and 4 each of TCC and TCP.
_USUAL = (
    "GRBM_GUI_ACTIVE SQ_WAVE_CYCLES SQ_WAIT_ANY SQ_WAIT_INST_ANY SQ_ACTIVE_INST_ANY SQ_ACTIVE_INST_VALU "
    "SQ_ACTIVE_INST_SCA SQ_THREAD_CYCLES_VALU SQ_VALU_MFMA_BUSY_CYCLES TCC_EA0_RDREQ_sum "
    "TCC_EA0_RDREQ_32B_sum TCC_EA0_RDREQ_128B_sum TCC_BUBBLE_sum TCC_EA_RDREQ_sum TCC_EA_RDREQ_32B_sum",
    "SQ_WAVES SQ_INSTS SQ_INSTS_VALU SQ_INSTS_MFMA SQ_INSTS_VMEM SQ_INSTS_SALU SQ_INSTS_SMEM "
    "SQ_INSTS_BRANCH TCC_EA0_WRREQ_sum TCC_EA0_WRREQ_64B_sum TCC_EA_WRREQ_sum TCC_EA_WRREQ_64B_sum "
    "TCP_TOTAL_CACHE_ACCESSES_sum",
    "SQ_INSTS_LDS SQ_LDS_IDX_ACTIVE SQ_LDS_BANK_CONFLICT SQ_ACTIVE_INST_FLAT SQ_ACTIVE_INST_VMEM "
    "SQ_ACTIVE_INST_MISC SQ_BUSY_CU_CYCLES TCC_HIT_sum TCC_MISS_sum TCC_REQ_sum TCP_TCC_READ_REQ_sum "
    "TCP_TCC_WRITE_REQ_sum TCP_TCC_ATOMIC_WITH_RET_REQ_sum TCP_TCC_ATOMIC_WITHOUT_RET_REQ_sum",
)
_OPERATIONS = [
    *(f"SQ_INSTS_VALU_{op}_F{bits}" for bits in (16, 32, 64) for op in ("ADD", "MUL", "FMA", "TRANS")),
    *(f"SQ_INSTS_VALU_MFMA_MOPS_{kind}" for kind in ("F6F4", "F8", "BF16", "F16", "F32", "F64", "I8")),
    "SQ_INSTS_VALU_CVT",
]
_SQ_EVENTS = 8
_UNSCANNED_LAUNCHES = 1
_COUNTED_LAUNCHES = 4
_KEPT_LINES = 200
_FORBIDDEN = re.compile(r"permission denied|CAP_PERFMON|could not be locked for profiling", re.IGNORECASE)


class Rocprofv3Profiler(Profiler):
    def tool(self, host: Host, task: Task) -> str:
        return require_tool(host, ROCPROFV3, task)

    def run(self, host: Host, stage: Stage, task: Task) -> Captured:
        if stage.options.lock_clocks:
            raise InputError("rocprofv3 has no option to lock the clocks.")
        tool = self.tool(host, task)
        if not stage.deep:
            status = _record(host, [tool, "--kernel-trace"], stage, stage.folder, task)
        else:
            status, passes = 0, _passes(host, tool, stage, task)
            for number, counters in enumerate(passes, 1):
                task.report(f"{stage.title}: run {number} of {len(passes)}")
                options = [tool, "--pmc", *counters, *_filter(stage)]
                status = _record(host, options, stage, f"{stage.folder}/pmc_{number}", task) or status
        return Captured(stage.folder, (f"The run ended with status {status}.",) if status else ())


def _record(host: Host, options: list[str], stage: Stage, folder: str, task: Task) -> int:
    """Returns the program's status, or raises an error if rocprofv3 wrote no table."""
    said: deque[str] = deque(maxlen=_KEPT_LINES)
    argv = [*options, "--output-format", "csv", "-d", folder, "--", *stage.argv]
    limit = stage.options.time_limit_seconds
    done = host.run(argv, cwd=stage.cwd, env=stage.env, timeout=limit, task=task, on_output=said.append)
    entries = host.call(files.probe(folder, 2000, 4), task=task).entries if host.stamps([folder])[0] else ()
    table = names.COUNTERS if stage.deep else names.KERNEL_TRACE
    if not any(map(table.fullmatch, entries)):
        raise _explain_failure("".join(said)[-1200:].strip(), done.status, stage)
    return done.status


def _explain_failure(output: str, status: int, stage: Stage) -> KtuiError:
    if stage.deep and _FORBIDDEN.search(output):
        return NoCountersError(
            f"rocprofv3 may not read the GPU's counters.\n{output}",
            "Its owner can add you to the render group, or start the container with --cap-add PERFMON. "
            "`ktui profile --stages time` times kernels without counters.",
        )
    if status:
        cause = f"No kernels were profiled: the run failed with status {status}.\n{output}"
        return SubjectError(cause.strip(), "Check that the program runs by itself.")
    if stage.deep and stage.options.kernels:
        return SubjectError(
            "No kernels were profiled.",
            f"None matches {', '.join(stage.options.kernels)}. Retry without that filter.",
        )
    return SubjectError(
        "No kernels were profiled.", "The program launched none on the GPU. Check that it runs by itself."
    )


def _passes(host: Host, tool: str, stage: Stage, task: Task) -> list[list[str]]:
    """Generations spell counters differently, so only those that this GPU lists are asked for."""
    passes = [line.split() for line in _USUAL]
    if stage.options.strategy == "radical":
        passes += [_OPERATIONS[at : at + _SQ_EVENTS] for at in range(0, len(_OPERATIONS), _SQ_EVENTS)]
    passes += [[name] for name in stage.counters if name.isupper() or name.endswith("_sum")]
    listing = host.run([tool, "-L"], cwd=stage.folder, env=stage.env, timeout=120, task=task)
    offered = set(re.findall(r"\w+", listing.text))
    if "SQ_WAVES" not in offered:
        said = (listing.error_text or listing.text).strip()[-600:]
        raise NoCountersError(
            f"`rocprofv3 -L` lists no counters for this GPU.\n{said}".strip(),
            "`ktui profile --stages time` times kernels without counters.",
        )
    return list(filter(None, ([name for name in counters if name in offered] for counters in passes)))


def _filter(stage: Stage) -> list[str]:
    """rocprofv3 searches a kernel's name as it lists it, and numbers its launches from 1."""
    numbers = set(range(1, (_COUNTED_LAUNCHES if stage.counters else _UNSCANNED_LAUNCHES) + 1))
    patterns = [".*".join(map(_escape, pattern.split("*"))) for pattern in stage.options.kernels]
    if stage.launches:
        patterns = list(dict.fromkeys(_escape(launch.symbol or launch.name) for launch in stage.launches))
        wanted, seen, numbers = {launch.index for launch in stage.launches}, Counter[str](), set()
        for launch in stage.scanned:
            seen[launch.kernel] += 1
            if launch.index in wanted:
                numbers.add(seen[launch.kernel])
    elif not patterns and stage.symbol_suffix:
        patterns = [rf"\w*({stage.symbol_suffix})"]
    named = ["--kernel-include-regex", rf"\b({'|'.join(patterns)})\b"] if patterns else []
    return [*named, "--kernel-iteration-range", *(f"[{number}-{number}]" for number in sorted(numbers))]


def _escape(name: str) -> str:
    return re.sub(r"\W", ".", name)


FEATURE = Rocprofv3Profiler
