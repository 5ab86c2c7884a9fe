"""Inserts an instruction at a random place in exports, and sees whether every branch keeps its target.

python -m corpus.rebuilds EDITS FOLDER...

The folders hold code objects, or assembly that builds one.
"""

import random
import sys
from collections import Counter
from pathlib import Path

from ktui.hosts.host import Host
from ktui.model.binary import Export
from ktui.model.location import Location
from ktui.model.task import Task
from ktui.vendors.amd.isa.arch import PRELOAD_ENTRY
from ktui.vendors.amd.llvm.assembler import assemble
from ktui.vendors.features.binary import CodeObject
from ktui.workbench.bench import Bench
from ktui.workbench.binary import assemble_file, export_assembly, open_bytes

SEED = 0
INSERTED = "s_sleep 0x65"
_PADDING = (".fill", ".p2align")


def inserted_at_random(export: Export, chance: random.Random) -> str:
    lines = export.text.split("\n")
    code = sorted(n for n in export.line_at.values() if not lines[n - 1].lstrip().startswith(_PADDING))
    lines.insert(chance.choice(code[:-1]), f"\t{INSERTED}")
    return "\n".join(lines)


def moved_targets(host: Host, before: CodeObject, after: CodeObject, task: Task) -> list[str]:
    """The instructions that no longer lead to the same instruction, counted without the inserted one."""
    old, new = (_targets(host, code, task) for code in (before, after))
    return [f"{name}: instruction {number}" for name, number in old if old[name, number] != new[name, number]]


def _targets(host: Host, code: CodeObject, task: Task) -> dict[tuple[str, int], object]:
    places, targets = {}, {}
    for listing in code.disassemble(host, [function for function in code.functions if function.size], task):
        entry = listing.function.address + PRELOAD_ENTRY * code.preloads_arguments(listing.function)
        targets[listing.function.name, -1] = entry
        kept = [found for found in listing.instructions if found.text != "s_nop 0" or found.address >= entry]
        # What is inserted at a label is where that label now leads.
        for number, found in enumerate(kept):
            if found.text == INSERTED:
                places[kept.pop(number).address] = listing.function.name, number
                break
        for number, found in enumerate(kept):
            places[found.address] = listing.function.name, number
            if found.target is not None:
                targets[listing.function.name, number] = found.target

    def place(address: int) -> object:
        section = code.elf.section_at(address)
        if address in places or section is None:
            return places.get(address)
        return "past the code" if section.is_code else (section.name, address - section.address)

    return {key: place(address) for key, address in targets.items()}


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    paths = sorted(p for folder in sys.argv[2:] for p in Path(folder).rglob("*") if p.suffix in (".co", ".s"))
    chance, outcomes = random.Random(SEED), Counter()
    chance.shuffle(paths)
    with Bench() as bench:
        for path in paths:
            data = (
                path.read_bytes() if path.suffix == ".co" else assemble_file(bench, Location(str(path))).data
            )
            if data is None:
                continue
            before = open_bytes(Location(path.name), data).only(None, Task())
            built = assemble(bench.host(), inserted_at_random(export_assembly(bench, before), chance))
            if built.data is None:
                outcome = "refused" if "Keep the length" in built.errors[0].message else "BROKEN"
            else:
                after = open_bytes(Location(path.name), built.data).only(None, Task())
                outcome = "MOVED" if moved_targets(bench.host(), before.code, after.code, Task()) else "kept"
            outcomes[outcome] += 1
            if outcome != "kept":
                print(outcome, path, flush=True)
            if outcomes.total() == int(sys.argv[1]):
                break
    print(dict(outcomes))
    return 1 if outcomes["MOVED"] or outcomes["BROKEN"] else 0


if __name__ == "__main__":
    sys.exit(main())
