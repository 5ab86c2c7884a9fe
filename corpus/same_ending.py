"""Whether TileLang's own examples end the same way under `ktui run` as under `python`, on a GPU."""

import argparse
import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Ending:
    status: int | None
    """`None` if it was killed for taking too long."""
    stdout: str
    stderr: str


def ending_of(argv: list[str], folder: Path, seconds: float) -> Ending:
    try:
        done = subprocess.run(argv, cwd=folder, capture_output=True, text=True, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        return Ending(None, "", "")
    return Ending(done.returncode, done.stdout, done.stderr)


def describe(kernel: dict) -> tuple[str, str]:
    """A kernel's status, and what ktui says beside it."""
    if kernel["error"]:
        return "error", kernel["error"]["message"][:200]
    if kernel["not_run"]:
        return "not run", kernel["not_run"]
    check = kernel["check"]
    remarks = [check["reason"], *check["left_out"], kernel["not_timed"]]
    remarks += [f"{len(kernel['warnings'])} warnings"] if kernel["warnings"] else []
    return check["status"], "; ".join(filter(None, remarks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="+", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="scripts at a time")
    parser.add_argument("--seconds", type=float, default=120, help="for each run")
    options = parser.parse_args()

    def compare(path: Path) -> tuple[str, list[str]]:
        plain = ending_of([sys.executable, path.name], path.parent, options.seconds)
        ours = ending_of(
            [sys.executable, "-m", "ktui", "run", path.name, "--json"], path.parent, options.seconds
        )
        record = json.loads(ours.stdout or "{}")
        kernels = [(kernel["name"], *describe(kernel)) for kernel in record.get("kernels", ())]
        if None in (plain.status, ours.status):
            kind = "too slow"
        elif (plain.status == 0) == (ours.status == 0):
            kind = "both fail" if plain.status else "both pass"
        else:
            kind = "DIFFERENT"
        lines = [f"{kind:10} {path}: python {plain.status}, ktui {ours.status}"]
        lines += [f"    {name}: {status}  {remark}" for name, status, remark in kernels]
        if kind != "both pass":
            lines += [
                f"    {text.strip()[-300:]}"
                for text in (plain.stderr, ours.stderr, record.get("stopped") or "")
            ]
        print("\n".join(line.rstrip() for line in lines if line.strip()) + "\n", end="", flush=True)
        return kind, [status for _, status, _ in kernels]

    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(compare, options.scripts))
    endings = Counter(kind for kind, _ in results)
    print(f"\nScripts: {dict(endings)}")
    print(f"Kernels: {dict(Counter(status for _, statuses in results for status in statuses))}")
    sys.exit(1 if endings["DIFFERENT"] else 0)


if __name__ == "__main__":
    main()
