"""Which of TileLang's own examples give a full pass list unedited, or with `--run` a verdict."""

import argparse
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from ktui.model.errors import KtuiError
from ktui.model.kernel import Build, Failure
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.bench import Bench
from ktui.workbench.kernel.building import build_script

_DEFINES_KERNEL = re.compile(r"tilelang\.jit|tl\.jit|@jit|prim_func")


def lacks_an_import(path: Path, failure: Failure) -> bool:
    """Some examples catch the failure of an import, and trip over the missing name later."""
    if "No module named" in failure.message:
        return True
    imported = re.findall(r"^\s*(?:from|import) (\w+)", path.read_text(), re.MULTILINE)
    absent = [name for name in imported if not (find_spec(name) or path.with_name(f"{name}.py").exists())]
    return bool(absent) and failure.message.startswith("NameError")


def outcome(build: Build) -> tuple[str, str]:
    """`full` needs every kernel that the script built to reach generated source."""
    failure = next((kernel.error for kernel in build.kernels if kernel.error), build.error)
    detail = f"{failure.pass_name or ''} line {failure.line}: {failure.message[:200]!r}" if failure else ""
    if build.kernels and all(kernel.source for kernel in build.kernels):
        return "full", f"{len(build.kernels)} kernels {detail} {' '.join(build.notes)}"
    if failure is None:
        return "builds no kernel", ""
    return "import missing" if lacks_an_import(
        Path(build.script.location.path), failure
    ) else "failed", detail


def verdict(build: Build) -> tuple[str, str]:
    kind, detail = outcome(build)
    if kind != "full":
        return kind, detail
    kernels = build.kernels
    detail = " ".join(dict.fromkeys([detail, *(kernel.not_run for kernel in kernels)]))
    if build.error or any(kernel.error for kernel in kernels):
        return "run failed", detail
    statuses = {kernel.check.status for kernel in kernels}
    ran = any(kernel.evidence != "compiled" for kernel in kernels)
    return next(
        (one for one in ("fail", "pass") if one in statuses), "unchecked" if ran else "not run"
    ), detail


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("parts", nargs="*", help="only paths that hold one of these")
    parser.add_argument("--kernels", type=int, default=32, help="stop a script after this many")
    parser.add_argument("--run", action="store_true", help="on the device, or else as a CPU preview")
    parser.add_argument("--jobs", type=int, default=1, help="scripts at a time")
    options = parser.parse_args()
    root = options.checkout.resolve() / "examples"
    paths = [
        path
        for path in sorted(root.rglob("*.py"))
        if any(part in str(path) for part in options.parts or [""])
        and _DEFINES_KERNEL.search(path.read_text())
    ]

    def attempt(path: Path) -> str:
        script = Script(Location(str(path)))
        try:
            build = build_script(bench, script, run=options.run, binaries=False, kernel_limit=options.kernels)
            kind, detail = (verdict if options.run else outcome)(build)
        except KtuiError as error:
            kind, detail = "failed", str(error)
        print(f"{kind:16} {path.relative_to(root)}  {detail}\n", end="", flush=True)
        return kind

    with Bench() as bench, ThreadPoolExecutor(options.jobs) as pool:
        counts = Counter(pool.map(attempt, paths))
    print(f"\n{dict(counts)}")
    if eligible := not options.run and counts["full"] + counts["failed"]:
        print(f"{counts['full']} of {eligible} ({counts['full'] / eligible:.1%}) are full.")


if __name__ == "__main__":
    main()
