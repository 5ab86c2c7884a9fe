"""What tells Nsight's files apart."""

import re

METHOD = "Nsight Compute"
SUFFIXES = (".ncu-rep", ".ncu-repz", ".nsight-cuprof-report")
CSV_HEADER = re.compile(
    r'^(?=.*(?<![^\n,;\t])[" ]*ID[" ]*(?:[,;\t]|$))(?=.*\bKernel Name\b)(?=.*(?:__|Metric Name))',
    re.MULTILINE | re.IGNORECASE,
)
SOURCE_CSV_HEADER = re.compile(
    r'^"?(?:Kernel Name|Function Name|File Path)"?[,;\t].*\n(?:.*\n){0,3}?"?(?:#|Address|Line No)"?[,;\t]',
    re.MULTILINE,
)
TEXT_HEADER = re.compile(
    r"(?:, Context \d+, Stream \d+|, Invocations \d+).*\n"
    r"(?:\s*(?:Section: |-{3}|Metric Name|Warning|NVTX)|.{1,4000}    Section: )"
)
NSYS_SUFFIXES = (".nsys-rep", ".qdrep")
NSYS_KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
NSYS_HEADER = re.compile(
    r"^(?=.*\bDuration\b)(?=.*\bGrdX\b)(?=.*\bBlkX\b).*[,;\t]", re.MULTILINE | re.IGNORECASE
)
