"""`python -m corpus.code_objects [FOLDER_OR_FILE...]`

Opens every AMDGPU code object found, compares its fields with LLVM's, and round-trips it exactly. It always
adds librocrand, if that is installed, and the samples.
"""

import argparse
import glob
import json
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from corpus.llvm_oracle import disagreements
from ktui.hosts.tools import require_tool
from ktui.model.errors import KtuiError
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.storage.folders import packaged_folder
from ktui.vendors.amd.tools import LLVM_OBJDUMP
from ktui.workbench.bench import Bench
from ktui.workbench.binary import BinaryObject, disassemble, export_assembly, open_binary
from ktui.workbench.files.kinds.binary import is_code_object_name

ROUND_TRIP_TARGET = 0.99


def find_files(paths: list[Path]) -> list[Path]:
    """In a fixed shuffle, so that any first part of a run is a fair sample."""
    libraries = {Path(path).resolve() for path in glob.glob("/usr/lib/*/librocrand.so.*")}
    found = [path for path in paths if path.is_file()]
    for folder in [*paths, packaged_folder("samples")]:
        found += sorted(path for path in folder.rglob("*") if is_code_object_name(path.name))
    random.Random(0).shuffle(found)
    return [*found, *libraries]


def examine(bench: Bench, subject: BinaryObject) -> dict:
    tools = Path(require_tool(bench.host(), LLVM_OBJDUMP)).resolve().parent
    if subject.problem or subject.code is None:
        return {"error": subject.problem or "no ELF file"}
    listings = list(disassemble(bench, subject, subject.code.functions))
    with tempfile.NamedTemporaryFile(suffix=".co") as copy:
        copy.write(subject.blob.read(0, subject.blob.size))
        copy.flush()
        disagreeing = disagreements(tools, Path(copy.name), subject.code, listings)
    export = export_assembly(bench, subject, exact=True)
    return {
        "disagreements": disagreeing[:5],
        "differences": export.differences[:5],
        "instructions": len(export.line_at),
        "undecoded": sum(found.text.startswith(".long") for each in listings for found in each.instructions),
        "raw_instructions": export.raw_instructions,
        "descriptors": len(subject.code.kernels),
        "raw_descriptors": export.raw_descriptors,
        "notes": export.notes,
    }


def examine_file(bench: Bench, path: Path) -> Iterator[dict]:
    try:
        file = open_binary(bench, Location(str(path)))
        for index in file.contents:
            subject = file.load(index, Task())
            yield {"file": str(path), "target": subject.target, **examine(bench, subject)}
    except KtuiError as error:
        yield {"file": str(path), "target": "", "error": str(error)}


def report(results: list[dict]) -> bool:
    opened = [result for result in results if "error" not in result]
    agreeing = sum(not result["disagreements"] for result in opened)
    exact = sum(not result["differences"] for result in opened)
    for result in results:
        for trouble in (
            [result["error"]] if "error" in result else [*result["disagreements"], *result["differences"]]
        ):
            print(f"{result['file']} {result['target']}: {trouble}")
    totals = {
        key: sum(r[key] for r in opened)
        for key in ("instructions", "raw_instructions", "undecoded", "descriptors", "raw_descriptors")
    }
    print(
        ", ".join(
            f"{count} {target}" for target, count in Counter(r["target"] for r in results).most_common()
        )
    )
    print(
        f"{len(results)} objects: {len(opened)} open, {agreeing} agree with LLVM, {exact} round-trip exactly"
    )
    print(", ".join(f"{count:,} {key.replace('_', ' ')}" for key, count in totals.items()))
    return agreeing == len(results) and exact >= ROUND_TRIP_TARGET * len(results)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m corpus.code_objects", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="such as a checkout of ROCm/aiter")
    parser.add_argument("--limit", type=int, help="stop after this many files")
    parser.add_argument("--journal", type=Path, help="keep results in this file, and resume from it")
    options = parser.parse_args()
    if missing := [str(path) for path in options.paths if not path.exists()]:
        parser.error(f"not found: {', '.join(missing)}")
    lines = options.journal.read_text().splitlines() if options.journal and options.journal.exists() else []
    results = [json.loads(line) for line in lines]
    done = {result["file"] for result in results}
    with Bench() as bench:
        for path in [path for path in find_files(options.paths)[: options.limit] if str(path) not in done]:
            found = list(examine_file(bench, path))
            results += found
            if options.journal:
                with options.journal.open("a") as journal:
                    journal.writelines(json.dumps(result) + "\n" for result in found)
    sys.exit(0 if report(results) else 1)


if __name__ == "__main__":
    main()
