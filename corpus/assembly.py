"""Layouts, descriptions and checks on ROCm/aiter, and the checks against LLVM's own waits.

python -m corpus.assembly AITER [OBJECTS]
"""

import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from corpus.compiled_kernels import (
    EXPERT_MODE,
    MATRIX_KERNEL,
    compile_to_assembly,
    random_kernel,
    without_each_wait,
)
from corpus.path_replay import hazardous_lines
from ktui.model.assembly import CheckReport, LaunchOptions, SourceOptions
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.vendors.amd.assembly.program import AmdProgram
from ktui.vendors.amd.isa.descriptions import describe
from ktui.workbench.assembly import check_assembly, find_layouts, open_assembly
from ktui.workbench.bench import Bench

SEED = 0
RESOLVED_TARGET = 0.95
DESCRIBED_TARGET = 0.99
_KERNELS = 12
_ONE_WAVE = LaunchOptions((32, 1, 1))
"""Between waves, the random kernels really race."""
_MNEMONIC = re.compile(r"(?:^\t(?:\.long .*?// )?|:: )([a-z]\w+)", re.MULTILINE)


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / max(whole, 1):.2%})"


def survey_objects(folder: Path, count: int) -> bool:
    paths = sorted(folder.rglob("*.co"))
    accesses, reasons, verdicts = Counter(), Counter(), Counter()
    with Bench() as bench:
        for path in random.Random(SEED).sample(paths, min(count, len(paths))):
            file = open_assembly(bench, Location(str(path)))
            verdicts[check_assembly(file).status] += 1
            for access in (access for layout in find_layouts(file) for access in layout.accesses):
                accesses[access.space, access.addresses is not None] += 1
                if access.space == "lds" and access.reason:
                    reasons[re.sub(r"(line|for) .*", r"\1 …", access.reason)] += 1
    resolved = {
        space: (accesses[space, True], accesses[space, True] + accesses[space, False])
        for space in ("lds", "global")
    }
    for space, figures in resolved.items():
        print(f"{space} accesses resolved with no argument given: {share(*figures)}")
    for reason, times in reasons.most_common(8):
        print(f"  {times:6,} lds: {reason}")
    print("verdicts:", dict(verdicts))
    found, total = resolved["lds"]
    return found >= RESOLVED_TARGET * total


def survey_mnemonics(folder: Path, objdump: str) -> bool:
    """Of every object. LLVM's own listing is quicker than an export, but misreads some of gfx1250's code."""
    mnemonics = set()
    with Bench() as bench:
        for path in folder.rglob("*.co"):
            if "gfx1250" in path.parts:
                text = open_assembly(bench, Location(str(path))).text
            else:
                text = subprocess.check_output([objdump, "-d", path], text=True)
            mnemonics.update(_MNEMONIC.findall(text))
    described = set(filter(describe, mnemonics))
    print(f"mnemonics described: {share(len(described), len(mnemonics))}", *(mnemonics - described))
    return len(described) >= DESCRIBED_TARGET * len(mnemonics)


def check_text(text: str, launch: LaunchOptions | None = None) -> CheckReport:
    return AmdProgram(text, "kernel.s", SourceOptions(), lambda _: None, Task()).check(Task(), launch)


def _kind_of(wait: str) -> str:
    return next((f"{field} waits" for field in ("va_vdst", "vm_vsrc") if field in wait), "memory waits")


def _outcome(whole: str, text: str, line: int) -> str:
    report = check_text(text, _ONE_WAVE)
    if report.hazards:
        return "caught"
    if any(finding.wait for finding in report.findings):
        return "remarked on"
    return "MISSED" if hazardous_lines(text, line) - hazardous_lines(whole, line) else "needed by no register"


def survey_compiler(clang: str) -> bool:
    clean = True
    for target, flags in (("gfx1250", EXPERT_MODE), ("gfx1201", ()), ("gfx1100", ()), ("gfx942", ())):
        sources = [random_kernel(seed) for seed in range(_KERNELS)] + [MATRIX_KERNEL] * (target == "gfx1250")
        outputs = [compile_to_assembly(clang, source, target, *flags) for source in sources]
        passed = sum(check_text(output, _ONE_WAVE).status == "checked" for output in outputs)
        print(f"{target}: compiled kernels that check clean: {share(passed, len(outputs))}")
        clean = clean and passed == len(outputs)
        outcomes: dict[str, Counter] = {}
        for output in outputs:
            for line, wait, text in without_each_wait(output):
                outcomes.setdefault(_kind_of(wait), Counter())[_outcome(output, text, line)] += 1
        for kind, counts in sorted(outcomes.items()):
            print(
                f"  {kind} whose removal is caught: {share(counts['caught'], counts.total())}", dict(counts)
            )
            clean = clean and not counts["MISSED"]
    return clean


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    clang, objdump = (
        shutil.which(tool) or sys.exit(f"{tool} is not installed.")
        for tool in ("clang-22", "llvm-objdump-22")
    )
    results = [
        survey_objects(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 100),
        survey_compiler(clang),
        survey_mnemonics(Path(sys.argv[1]), objdump),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
