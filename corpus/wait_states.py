"""Checks LLVM's own output for CDNA, whole and with each `s_nop` and each barrier removed in turn.

python -m corpus.wait_states [KERNELS_PER_TARGET]
"""

import shutil
import sys
from collections import Counter

from corpus.assembly import check_text, share
from corpus.compiled_kernels import compile_to_assembly
from corpus.matrix_kernels import KERNELS_ONLY, TARGETS, matrix_kernel, without_each
from ktui.model.assembly import CheckReport

CAUGHT_TARGET = 0.95
LLVM_BREAKS_ITS_RULES = {"gfx90a": {11, 19, 23, 28, 41}, "gfx942": {10, 15, 24, 29, 37, 40}, "gfx950": {5, 7}}
"""The seeds for which LLVM 22.1.8's output has a real hazard. docs/assembly.md says of which kinds."""
_NO_SINKING = ("-mllvm", "-disable-machine-sink")


def _races(report: CheckReport) -> int:
    return sum(hazard.id in ("missing-barrier", "missing-lds-wait") for hazard in report.hazards)


def survey(clang: str, target: str, kernels: int) -> bool:
    unclean, spare, unexplained, removed, caught = set(), 0, 0, Counter(), Counter()
    for seed in range(kernels):
        output = compile_to_assembly(clang, matrix_kernel(seed, target), target, *KERNELS_ONLY)
        report = check_text(output)
        unclean |= set() if report.status == "checked" else {seed}
        spare += sum(finding.id == "spare-wait-states" for finding in report.findings)
        for problem in (*report.hazards, *report.gaps):
            print(f"  {target} kernel {seed}, line {problem.line}: {problem.severity}: {problem.title}")
        if _races(report):
            unsunk = compile_to_assembly(
                clang, matrix_kernel(seed, target), target, *KERNELS_ONLY, *_NO_SINKING
            )
            unexplained += _races(check_text(unsunk))
        before = {(found.line, found.title) for found in report.hazards}
        for line, mnemonic, text in without_each(output):
            removed[mnemonic] += 1
            if {(found.line, found.title) for found in check_text(text).hazards} - before:
                caught[mnemonic] += 1
            else:
                print(f"  {target} kernel {seed}, line {line}: no new hazard without this {mnemonic}")
    print(f"{target}: check clean: {share(kernels - len(unclean), kernels)}; s_nops called too long: {spare}")
    for mnemonic, count in removed.items():
        print(f"{target}: {mnemonic} whose removal is a hazard: {share(caught[mnemonic], count)}")
    print(f"{target}: races that remain without LLVM's MachineSink pass: {unexplained}")
    is_clean = not unexplained and unclean <= LLVM_BREAKS_ITS_RULES[target]
    return is_clean and all(caught[name] >= CAUGHT_TARGET * count for name, count in removed.items())


def main() -> int:
    clang = shutil.which("clang-22") or sys.exit("clang-22 is not installed.")
    results = [survey(clang, target, int(sys.argv[1]) if len(sys.argv) > 1 else 50) for target in TARGETS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
