"""Compares ktui's first finding with NVIDIA's top rule, on the longest kernel of each ncu report.

python -m corpus.nvidia_rules FOLDER...
"""

import sys
from collections import Counter
from pathlib import Path

from ktui.model.errors import KtuiError
from ktui.model.location import Location
from ktui.model.report import Launch, RuleResult
from ktui.workbench import reports
from ktui.workbench.bench import Bench

REPORTS_TARGET = 30
COMPRESSION = "MemoryL2Compression"
"""Its gain depends on the values in memory, and ktui has no such check."""
_FINDING_OF_RULE = {
    "UncoalescedGlobalAccess": "uncoalesced",
    "MemoryCacheAccessPattern": "uncoalesced",
    "UncoalescedSharedAccess": "bank-conflicts",
    "SharedMemoryConflicts": "bank-conflicts",
    "TheoreticalOccupancy": "low-occupancy",
    "AchievedOccupancy": "low-occupancy",
    "ThreadDivergence": "divergence",
    "CPIStall": "stall",
    "LocalMemoryUsage": "local-memory",
}
_FINDING_OF_TITLE = {
    "Small Grid": "small-grid",
    "Tail Effect": "tail-wave",
    "Block Size": "partial-warps",
    "FP64/32 Utilization": "fp64",
}


def gain(rule: RuleResult) -> float:
    """NVIDIA's estimate, in percent of the kernel's time. One for a single unit does not rank."""
    return float(rule.estimate.partition("%")[0]) if "kernel's time" in rule.estimate else -1


def finding_of(rule: RuleResult, launch: Launch) -> str:
    if rule.rule == "WorkloadImbalance":
        return "small-grid" if launch.figures.get("waves", 1) < 1 else "tail-wave"
    return _FINDING_OF_RULE.get(rule.rule) or _FINDING_OF_TITLE.get(rule.title, rule.rule)


def outcome(rule: RuleResult, launch: Launch) -> str:
    found, wanted = [each.id for each in reports.analyze(launch).findings], finding_of(rule, launch)
    if wanted in found:
        return "is our first finding" if wanted == found[0] else "is listed lower"
    if not gain(rule):
        return "promises no gain"
    if rule.rule == COMPRESSION:
        return "is L2 compression"
    return "is not listed, at 80% of peak or more" if (launch.utilisation or 0) >= 80 else "is not listed"


def main() -> int:
    outcomes, devices = Counter(), Counter()
    with Bench() as bench:
        for path in sorted(path for folder in sys.argv[1:] for path in Path(folder).rglob("*.ncu-rep")):
            try:
                report = reports.load_report(bench, Location(str(path)))
                launch = reports.detail_launch(bench, report, reports.find_launch(report), disassemble=False)
            except KtuiError as error:
                print(f"  {path}: {error}")
                continue
            top = max(launch.details.rules, key=gain, default=None)
            if top is None or gain(top) < 0 or launch.failed:
                continue
            outcomes[result := outcome(top, launch)] += 1
            devices[launch.device] += 1
            if result != "is our first finding":
                first = reports.analyze(launch).findings[0]
                print(f"  {path}: {top.title}, {gain(top):.0f}%, {result}. Ours: {first.title}")
    print(", ".join(f"{count} {device}" for device, count in devices.most_common()))
    for result, count in outcomes.most_common():
        print(f"NVIDIA's top rule {result}: {count} of {outcomes.total()}")
    return 0 if outcomes.total() >= REPORTS_TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
