"""Which of Triton's tutorials, and of a seeded sample of two libraries' tests, give full pass lists unedited.

With `--run`, which verdicts they get. Each test runs its first case only.
"""

import argparse
import os
import random
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from corpus.tilelang_examples import outcome, verdict
from ktui.model.errors import KtuiError
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.model.subject import Entry
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.building import build_script

_TEST = re.compile(r"^def (test_\w+)", re.MULTILINE)
# These test modules build whole models, from other packages.
_OF_MODELS = re.compile(r"^(?:from|import) (?:transformers|datasets|megatron|flash_attn)\b", re.MULTILINE)
_OF_OTHER_LANGUAGES = re.compile(r"cute|cutile|tilelang")
_FIRST_CASE = ("-p", "corpus.first_case")


def tutorials(checkout: Path) -> list[Script]:
    paths = sorted((checkout / "python" / "tutorials").glob("[0-9]*.py"))
    return [Script(Location(str(path))) for path in paths]


def sampled_tests(folder: Path, count: int) -> list[Script]:
    texts = {path: path.read_text() for path in sorted(folder.glob("test_*.py"))}
    tests = [
        (path, name)
        for path, text in texts.items()
        if not (_OF_MODELS.search(text) or _OF_OTHER_LANGUAGES.search(path.name))
        for name in _TEST.findall(text)
    ]
    return [
        Script(Location(str(path)), args=_FIRST_CASE, entry=Entry(tests=(name,)))
        for path, name in random.Random(0).sample(tests, count)
    ]


def attempt(bench: Bench, script: Script, options: argparse.Namespace) -> tuple[str, str]:
    try:
        build = build_script(bench, script, run=options.run, binaries=False, kernel_limit=options.kernels)
    except KtuiError as error:
        return "failed", str(error)
    kind, detail = (verdict if options.run else outcome)(build)
    cases = "; ".join(f"{case.outcome}: {case.reason[:160]!r}" for case in build.cases)
    if kind == "builds no kernel":
        outcomes = {case.outcome for case in build.cases}
        is_cut_short = bool(build.stopped) or "failed" in outcomes
        kind = "failed" if is_cut_short else "skips itself" if outcomes == {"skipped"} else "launches none"
    faults = (f"{fault.message} (line {fault.lines[0]})" for one in build.kernels for fault in one.faults)
    return kind, " ".join((detail, cases, *faults))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triton", type=Path, help="a checkout of triton-lang/triton")
    parser.add_argument("--liger", type=Path, help="a checkout of linkedin/Liger-Kernel")
    parser.add_argument("--fla", type=Path, help="a checkout of fla-org/flash-linear-attention")
    parser.add_argument("--targets", default="sm_90a,gfx942")
    parser.add_argument("--kernels", type=int, default=4, help="stop a subject after this many")
    parser.add_argument("--run", action="store_true", help="on the device, or else as a CPU preview")
    parser.add_argument("parts", nargs="*", help="only subjects whose names hold one of these")
    options = parser.parse_args()
    groups = {
        "tutorials": tutorials(options.triton.resolve()) if options.triton else [],
        "tests": [
            *(sampled_tests(options.liger.resolve() / "test" / "transformers", 20) if options.liger else ()),
            *(sampled_tests(options.fla.resolve() / "tests" / "ops", 20) if options.fla else ()),
        ],
    }
    os.environ["PYTHONPATH"] = os.pathsep.join(
        [os.environ.get("PYTHONPATH", ""), str(Path(__file__).parents[1])]
    )
    counts: dict[str, Counter[str]] = {}
    with Bench() as bench:
        for target in options.targets.split(","):
            for group, scripts in groups.items():
                for script in scripts:
                    if any(part in script.label for part in options.parts or [""]):
                        kind, detail = attempt(bench, replace(script, target=target), options)
                        counts.setdefault(f"{group} for {target}", Counter())[kind] += 1
                        print(f"{kind:16} {target} {script.label}  {detail}", flush=True)
    for title, kinds in counts.items():
        print(f"{title}: {dict(kinds)}")


if __name__ == "__main__":
    main()
