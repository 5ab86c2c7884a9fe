"""Which of TileLang's own examples give a full pass list, unedited and with no GPU."""

import argparse
import re
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

from ktui.model.errors import KtuiError
from ktui.model.kernel import Build, Failure
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.bench import Bench
from ktui.workbench.kernels import build_script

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("parts", nargs="*", help="only paths that hold one of these")
    parser.add_argument("--kernels", type=int, default=32, help="stop a script after this many")
    options = parser.parse_args()
    root = options.checkout.resolve() / "examples"
    counts: Counter[str] = Counter()
    with Bench() as bench:
        for path in sorted(root.rglob("*.py")):
            wanted = any(part in str(path) for part in options.parts or [""])
            if not (wanted and _DEFINES_KERNEL.search(path.read_text())):
                continue
            script = Script(Location(str(path)))
            try:
                kind, detail = outcome(
                    build_script(bench, script, binaries=False, kernel_limit=options.kernels)
                )
            except KtuiError as error:
                kind, detail = "failed", str(error)
            counts[kind] += 1
            print(f"{kind:16} {path.relative_to(root)}  {detail}", flush=True)
    eligible = counts["full"] + counts["failed"]
    print(f"\n{counts['full']} of {eligible} ({counts['full'] / eligible:.1%}) are full: {dict(counts)}")


if __name__ == "__main__":
    main()
