"""Runs a sample of a project's tests, and counts the kernels that the simulator can run.

On a device it also holds each kernel's outputs against the simulator's, and lists every fault that is
reported, since these kernels are taken to be right.
"""

import argparse
import random
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from ktui.config import Config
from ktui.config.schema import RunSettings
from ktui.model.errors import KtuiError, SubjectError
from ktui.model.kernel import NOT_AT_ALL, Build, Kernel
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.model.simulation import Agreement, Inspected, InspectionSpec
from ktui.model.subject import Entry
from ktui.model.task import Task
from ktui.model.wire import Event
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.building import build_script

_SIMULATED, _REFUSED = "simulated", "refused"


def sampled_tests(bench: Bench, script: Script, count: int, seed: int, task: Task) -> tuple[str, ...]:
    """Takes one set of parameters of each function before a second of any."""
    chance, functions = random.Random(f"{seed} {script.location.name}"), dict[str, list[str]]()
    collected = build_script(bench, replace(script, args=("--collect-only",)), task=task, binaries=False)
    if collected.error:
        raise SubjectError(collected.error.message)
    for case in collected.cases:
        if case.outcome == "waiting" and "bench" not in case.id:
            functions.setdefault(case.id.partition("[")[0], []).append(case.id)
    ranked = [
        (rank, chance.random(), test)
        for tests in functions.values()
        for rank, test in enumerate(chance.sample(tests, len(tests)))
    ]
    return tuple(test for *_, test in sorted(ranked)[:count])


def outcomes(kernel: Kernel, agreement: Agreement | None) -> Iterator[tuple[str, str]]:
    """A kernel that does not build, or that no test launches, has none."""
    if kernel.language != "tilelang" or kernel.error or not (kernel.search or kernel.skipped_launches):
        return
    gaps = kernel.search.gaps if kernel.search else ()
    refusals = [text for text in (kernel.not_run, *gaps) if text.startswith((NOT_AT_ALL, "The simulator"))]
    if refusals or not kernel.search:
        cause = refusals[0].partition("does not model ")[2] if refusals else ""
        yield _REFUSED, cause.rstrip(".") or (refusals or [kernel.not_run])[0]
    else:
        edges = ["only its edge blocks"] if kernel.not_run else []
        yield _SIMULATED, "; ".join([*edges, *(f"not searched {gap}" for gap in gaps)])
    for fault in kernel.faults:
        yield "FAULT", f"lines {fault.lines}: {fault.id}: {fault.message}"
    if agreement and agreement.not_compared:
        yield "not compared", agreement.not_compared
    elif agreement and agreement.difference:
        yield "DISAGREES", agreement.difference
    elif agreement:
        kind = "equal" if agreement.equal == agreement.elements else "close"
        yield kind, f"{agreement.equal:,} of {agreement.elements:,} elements are equal"


def survey(bench: Bench, script: Script, options: argparse.Namespace) -> list[tuple[str, str]]:
    agreements: dict[int, Agreement | None] = {}
    builds: list[Build] = []
    task, started, lines = Task(), time.monotonic(), []

    def take(event: Event) -> None:
        if isinstance(event, Inspected):
            agreements[event.index] = event.agreement

    timer = threading.Timer(options.seconds, task.cancel)
    timer.start()
    try:
        if tests := sampled_tests(bench, script, options.tests, options.seed, task):
            finished = build_script(
                bench,
                replace(script, entry=Entry(tests)),
                run=True,
                task=task,
                on_update=builds.append,
                extensions=[InspectionSpec("agreement")],
                on_event=take,
                passes=False,
                binaries=False,
                timing=False,
            )
            builds.append(finished)
    except KtuiError as error:
        lines.append(f"    cut short: {type(error).__name__} {error}")
    timer.cancel()
    found = []
    for build in builds[-1:]:
        lines += [f"    {one.id} {one.outcome}: {one.reason[:160]!r}" for one in build.cases if one.reason]
        for kernel in build.kernels:
            test = next((case.id for case in build.cases if kernel.index in case.kernels), "")
            own = list(outcomes(kernel, agreements.get(kernel.index)))
            lines += [f"  {kind:12} {test} {kernel.name}  {detail}" for kind, detail in own]
            found += own
    heading = f"{script.location.path}  {time.monotonic() - started:.0f} s"
    print("\n".join([heading, *lines]) + "\n", end="", flush=True)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="test files, or folders of them")
    parser.add_argument("--tests", type=int, default=3, help="of each file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", help="`cpu` for none")
    parser.add_argument("--target")
    parser.add_argument("--jobs", type=int, default=1, help="files at a time")
    parser.add_argument("--seconds", type=float, default=180, help="for each file")
    options = parser.parse_args()
    files = [
        file.resolve()
        for path in options.paths
        for file in (sorted(path.rglob("test_*.py")) if path.is_dir() else [path])
    ]
    scripts = [
        Script(Location(str(file)), target=options.target, device=options.device, entry=Entry(()))
        for file in files
    ]
    # A test's later launches, such as those of its benchmark, add nothing here.
    config = Config(run=RunSettings(options.seconds, options.seconds, launch_limit=20, kernel_limit=6))
    with Bench(config) as bench, ThreadPoolExecutor(options.jobs) as pool:
        found = [
            one for own in pool.map(lambda script: survey(bench, script, options), scripts) for one in own
        ]
    counts = Counter(kind for kind, _ in found)
    print(f"\n{dict(counts)}")
    if launched := counts[_SIMULATED] + counts[_REFUSED]:
        print(f"{counts[_SIMULATED]} of {launched} ({counts[_SIMULATED] / launched:.1%}) are simulated.")
    causes = Counter(re.split("[:(]", detail)[0] for kind, detail in found if kind == _REFUSED)
    for cause, count in causes.most_common():
        print(f"{count:4} {cause}")
    return 1 if counts["DISAGREES"] or counts["FAULT"] or not launched else 0


if __name__ == "__main__":
    sys.exit(main())
