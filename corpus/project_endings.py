"""Whether a project's test ids end the same way under `ktui run` as under pytest, on a GPU."""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from corpus import plain_pytest
from ktui.model.errors import KtuiError
from ktui.workbench.bench import Bench
from ktui.workbench.correctness.runs import run_script
from ktui.workbench.kernel.verdict import exit_status
from ktui.workbench.project.subjects import locate_subject


@dataclass(frozen=True)
class Ending:
    outcome: str
    kernels: int = 0
    remark: str = ""


def under_pytest(checkout: Path, tests: list[str]) -> dict[str, Ending]:
    """A fault on the device fails all later tests of its process, so a new one follows each failure."""
    endings: dict[str, Ending] = {}
    while rest := [test for test in tests if test not in endings]:
        if not (more := dict(_until_one_fails(checkout, rest))):
            break
        endings |= more
    return endings


def _until_one_fails(checkout: Path, tests: list[str]) -> Iterator[tuple[str, Ending]]:
    """The checkout goes on the search path, as installing it would put it there."""
    path = os.pathsep.join([str(checkout), str(checkout / "src"), os.environ.get("PYTHONPATH", "")])
    argv, env = [sys.executable, plain_pytest.__file__, *tests], {**os.environ, "PYTHONPATH": path}
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            if line.startswith(plain_pytest.MARK):
                test, *ending = json.loads(line.removeprefix(plain_pytest.MARK))
                yield test, _shown("pytest", test, Ending(*ending))


def under_ktui(bench: Bench, test: str) -> Ending:
    """A test that passes has not ended the same way if ktui then exits with a failure."""
    try:
        build = run_script(bench, locate_subject(bench, test))
    except KtuiError as error:
        return Ending("refused", remark=str(error))
    outcome = build.cases[0].outcome if build.cases else "not collected"
    if outcome == "passed" and (status := exit_status(build)):
        outcome = f"passed, with exit status {status}"
    failures = [build.error, *(kernel.error for kernel in build.kernels)]
    remarks = [
        *(case.reason for case in build.cases),
        *(f"{failure.message} {failure.detail[-1500:]}" for failure in failures if failure),
        *(fault.message for kernel in build.kernels for fault in kernel.faults),
        *(f"{kernel.name}: {kernel.check.status} {kernel.check.reason}" for kernel in build.kernels),
    ]
    return Ending(outcome, len(build.kernels), "; ".join(filter(None, remarks)))


def _shown(runner: str, test: str, ending: Ending) -> Ending:
    print(f"{runner:6} {test}\n       {ending}\n", end="", flush=True)
    return ending


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("ids", type=Path, help="a file with a test id on each line, from the checkout's root")
    parser.add_argument("--jobs", type=int, default=1, help="processes at a time, pytest's and then ktui's")
    options = parser.parse_args()
    checkout = options.checkout.resolve()
    tests = [str(checkout / line) for line in options.ids.read_text().splitlines()]
    os.chdir(checkout)

    with Bench() as bench, ThreadPoolExecutor(options.jobs) as pool:
        shares = filter(None, (tests[first :: options.jobs] for first in range(options.jobs)))
        theirs = pool.map(lambda share: under_pytest(checkout, share), shares)
        ours = pool.map(lambda test: _shown("ktui", test, under_ktui(bench, test)), tests)
        plain = {test: ending for endings in theirs for test, ending in endings.items()}
        pairs = [(plain.get(test, Ending("not run")), one) for test, one in zip(tests, ours, strict=True)]
    kinds = [f"both {one.outcome}" if one.outcome == other.outcome else "DIFFERENT" for one, other in pairs]
    print(*(f"{kind:14} {test}" for kind, test in zip(kinds, tests, strict=True)), sep="\n")
    print(f"\n{dict(Counter(kinds))}")
    sys.exit("DIFFERENT" in kinds)


if __name__ == "__main__":
    main()
