"""Fuzzes each target in turn. A finding is an unstated exception, a hang or runaway memory."""

import argparse
import multiprocessing
import os
import re
import sys
import traceback
from pathlib import Path
from random import Random

import atheris

from fuzz.mutation import RUN_BYTES, mutate, stretch

LIMITS = (
    "-timeout=20",
    "-rss_limit_mb=2048",
    "-entropic_scale_per_exec_time=1",
    f"-max_len={RUN_BYTES + 2**14}",
)


def fuzz(target, folder: Path, seconds: int) -> None:
    """Goes on after an exception, and keeps the first input for each place that raises one."""
    corpus = folder / "corpus"
    corpus.mkdir(exist_ok=True)
    with open(folder / "log", "w") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    for number, seed in enumerate(target.seeds()):
        # Modules that load on first use are slow to instrument, which must not count as a hang.
        target.run(seed)
        (corpus / f"seed-{number}").write_bytes(seed)

    def run(data: bytes) -> None:
        try:
            target.run(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = next((frame for frame in reversed(frames) if "/src/ktui/" in frame.filename), frames[-1])
            finding = folder / f"finding-{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            if not finding.exists():
                finding.write_bytes(data)
                traceback.print_exc()

    def mutator(data: bytes, size: int, seed: int) -> bytes:
        if seed % 256 == 0:
            return stretch(data, Random(seed))[:size]
        if seed % 2:
            return mutate(data, Random(seed))[:size]
        return atheris.Mutate(data, min(size, len(data) + 256))

    options = [f"-max_total_time={seconds}", f"-artifact_prefix={folder}/finding-", "-print_final_stats=1"]
    atheris.Setup(["fuzz", str(corpus), *options, *LIMITS], run, custom_mutator=mutator)
    atheris.Fuzz()


def main() -> int:
    from fuzz.targets import TARGETS

    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"by default all: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--output", type=Path, default=Path(".fuzz"), help="for corpora, logs and findings")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target {', '.join(sorted(unknown))}")
    failed = False
    for name in arguments.targets or TARGETS:
        folder = arguments.output / name
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in folder.glob("finding-*"):
            # Tried again with the corpus, so that only those that still fail are reported.
            earlier.rename(folder / "corpus" / earlier.name)
        # libFuzzer ends its process.
        child = multiprocessing.get_context("fork").Process(
            target=fuzz, args=(TARGETS[name], folder, arguments.seconds)
        )
        child.start()
        child.join()
        runs = re.search(r"executed_units: (\d+)", (folder / "log").read_text(errors="replace"))
        findings = sorted(folder.glob("finding-*"))
        outcome = f"{int(runs[1]):,} runs" if runs else f"did not finish, see {folder / 'log'}"
        print(f"{name}: {outcome}", *findings, sep="\n  ", flush=True)
        failed |= bool(findings or child.exitcode)
    return int(failed)


with atheris.instrument_imports(include=["ktui"]):
    sys.exit(main())
