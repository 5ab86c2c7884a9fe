"""Builds a seeded sample of the `.cu` files below some folders, and holds each against plain nvcc.

`python -m corpus.cuda_files COUNT FOLDER...` prints a line for each file, and then the totals.
"""

import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from ktui.model.kernel import Build
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.model.task import Task
from ktui.workbench.bench import Bench
from ktui.workbench.binary.files import open_bytes
from ktui.workbench.kernel.building import build_script

_TARGET = "sm_90a"


def plain_cubin(path: Path) -> bytes | None:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as output:
        argv = ["nvcc", "-cubin", f"-arch={_TARGET}", str(path), "-o", output.name]
        failed = subprocess.run(argv, capture_output=True, check=False).returncode
        return None if failed else Path(output.name).read_bytes()


def outcome(build: Build, cubin: bytes | None) -> str:
    if build.error and cubin is None:
        return "both fail, on a line of the project" if build.error.file in build.sources else "both fail"
    if build.error or cubin is None:
        return "DIFFERENT: only one builds"
    code = open_bytes(Location("plain.cubin"), cubin).only(None, Task()).code
    usages = {one.name: one.usage for one in (code.kernels if code else ())}
    for kernel in build.kernels:
        usage, used = usages.get(kernel.symbols[0]), kernel.resources
        if not usage or (usage.vgprs, usage.lds_bytes) != (used.registers, used.shared_bytes):
            return f"DIFFERENT: the resources of {kernel.name}"
        if not (kernel.file in build.sources and kernel.source and (kernel.line or kernel.source.links)):
            return f"DIFFERENT: {kernel.name} has no lines"
    return "same kernels and resources" if build.kernels else "no kernel"


def main(count: str, *folders: str) -> None:
    paths = sorted(path.resolve() for folder in folders for path in Path(folder).rglob("*.cu"))
    totals: Counter[str] = Counter()
    with Bench() as bench:
        for path in random.Random(0).sample(paths, min(int(count), len(paths))):
            build = build_script(bench, Script(Location(str(path)), target=_TARGET))
            found = outcome(build, plain_cubin(path))
            totals[found] += 1
            detail = build.error.message if build.error else ", ".join(one.name for one in build.kernels)
            print(f"{found}: {path}: {detail[:100]}", flush=True)
    print(dict(totals))


if __name__ == "__main__":
    main(*sys.argv[1:])
