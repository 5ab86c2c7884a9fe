"""Opens and checks hand-written kernels, such as hipBLASLt's and MIOpen's.

python -m corpus.production FOLDER [FILES]

It ends with a seeded sample of findings, each from another file, to be read and judged.
"""

import random
import sys
from collections import Counter
from pathlib import Path

from corpus.assembly import SEED, share
from ktui.model.assembly import SourceOptions
from ktui.model.errors import InputError
from ktui.model.location import Location
from ktui.workbench.assembly import check_assembly, open_assembly
from ktui.workbench.bench import Bench

OPENED_TARGET = 0.95
FINDINGS_SHOWN = 20
_MIOPEN = {"ROCM_METADATA_VERSION": 5}
"""MIOpen passes this to the assembler for every kernel."""


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]).resolve()
    paths = sorted(folder.rglob("*.s"))
    paths = random.Random(SEED).sample(paths, min(len(paths), int(sys.argv[2]))) if sys.argv[2:] else paths
    verdicts, hazards, gaps, chosen = Counter(), Counter(), Counter(), []
    chance = random.Random(SEED)
    with Bench() as bench:
        for path in paths:
            try:
                file = open_assembly(bench, Location(str(path)), SourceOptions(None, (str(folder),), _MIOPEN))
                file.require_instructions()
            except InputError as error:
                print(error)
                continue
            report = check_assembly(file)
            verdicts[report.status] += 1
            hazards.update({hazard.id for hazard in report.hazards})
            gaps.update({" ".join(gap.title.split()[:5]) for gap in report.gaps})
            chosen += [(path, report.target, chance.choice(report.hazards))] if report.hazards else []
    print(f"opened: {share(verdicts.total(), len(paths))}", dict(verdicts))
    print("files with each kind of hazard:", dict(hazards))
    print("files with the commonest gaps:", dict(gaps.most_common(8)))
    for path, target, found in chance.sample(chosen, min(FINDINGS_SHOWN, len(chosen))):
        print(f"{path.name}:{found.line} ({target}): {found.severity}: {found.title}. {found.action}")
        print(f"    {found.producer}  ->  {found.instruction}")
    return 0 if verdicts.total() >= OPENED_TARGET * len(paths) else 1


if __name__ == "__main__":
    sys.exit(main())
