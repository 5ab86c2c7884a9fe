"""What tells the files of rocprofv3 and rocprof-compute apart."""

import re

from ktui.model.probe import Probe

KERNEL_TRACE = re.compile(r"(.*)kernel_trace\.csv(?:\.gz)?", re.IGNORECASE)
COUNTERS = re.compile(r"(.*)counter_collection\.csv(?:\.gz)?", re.IGNORECASE)
SAMPLES = re.compile(r"(.*)pc_sampling_\w+\.csv", re.IGNORECASE)
WORKLOAD = re.compile(r"(?:results_)?pmc_perf(?:_\w+)?\.csv(?:\.gz)?", re.IGNORECASE)
DATABASE = re.compile(r"(.*)results\.db", re.IGNORECASE)
JSON = re.compile(r"(.*)_results\.json(?:\.gz)?", re.IGNORECASE)
AGENTS, SYSTEM = "agent_info.csv", "sysinfo.csv"
RUNTIME_PREFIX = "__amd_rocclr_"
"""Of the kernels with which HIP copies and fills memory."""
PASS_FOLDER = re.compile(r"(?:^|/)(?:pmc|pass)_\d+(?=/)")
"""rocprofv3 runs the program once for each set of counters, and writes a folder for each."""


def is_json(probe: Probe) -> bool:
    return bool(re.match(rb'(?:\xef\xbb\xbf)?\s*\{\s*"rocprofiler-sdk-tool"', probe.head))


def _header(*titles: str) -> re.Pattern[str]:
    found = (rf"(?=.*(?<![^\n,;\t\" ])(?:{title})(?![^\n,;\t\" ]))" for title in titles)
    return re.compile("^" + "".join(found), re.IGNORECASE | re.MULTILINE)


DISPATCH_HEADER = _header("Kernel_Name", "Grid_Size(?:_X)?|Counter_Name")
SAMPLE_HEADER = _header("Sample_Timestamp", "Instruction")
STATISTICS_HEADER = _header("Name", "Calls", "TotalDurationNs")
AGENT_HEADER = _header("Agent_Type", "Cu_Count")
SYSTEM_HEADER = _header("gpu_arch|gpu_soc", "cu_per_gpu|numCU")
SPAN_HEADER = _header("Function|Direction", "Start_Timestamp")
