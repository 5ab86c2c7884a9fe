"""`python -m bench [--scale N]... [AREA...]`"""

import argparse
import importlib
import os
import pkgutil
import tempfile

import bench
from bench.harness import Result, Skipped
from ktui.cli.main import collect_less_often


def describe(result: Result | Skipped) -> str:
    if isinstance(result, Skipped):
        return f"skip  {result.name}: {result.reason}"
    sign = ">=" if result.kind == "faster" else "<="
    return (
        f"{'ok  ' if result.met else 'MISS'}  {result.name}: {result.ours:.4g} {result.unit}; "
        f"{result.baseline_name}: {result.baseline:.4g} {result.unit}; "
        f"ratio {result.ratio:.2f} (target {sign} {result.target:g})"
    )


def main() -> None:
    areas = [module.name for module in pkgutil.iter_modules(bench.__path__)]
    areas = [name for name in areas if name not in ("__main__", "harness")]
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("areas", nargs="*", help=f"of {', '.join(areas)}")
    parser.add_argument("--scale", type=int, action="append", help="input size; by default 1, then 10")
    options = parser.parse_args()
    if unknown := [area for area in options.areas if area not in areas]:
        parser.error(f"there is no area {unknown[0]!r}; there are {', '.join(areas)}")
    collect_less_often()  # As the ktui command does. It holds for in-process baselines too.
    with tempfile.TemporaryDirectory(prefix="ktui-bench-") as home:
        for name in ("CONFIG", "CACHE", "STATE", "DATA"):
            os.environ[f"XDG_{name}_HOME"] = os.path.join(home, name)
        for area in options.areas or areas:
            for scale in options.scale or (1, 10):
                print(f"\n{area}, inputs at {scale}x", flush=True)
                for result in importlib.import_module(f"bench.{area}").measure(scale):
                    print(describe(result), flush=True)


main()
