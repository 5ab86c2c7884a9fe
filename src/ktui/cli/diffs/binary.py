"""`ktui diff` for two binaries."""

from ktui.cli.output import print_json, print_text, progress_task
from ktui.model.location import Location
from ktui.model.text import plain_text
from ktui.workbench.bench import Bench
from ktui.workbench.binary import diff_binaries, diff_record, open_binary
from ktui.workbench.binary.diffing import diff_lines
from ktui.workbench.demangling import readable_names


def diff(bench: Bench, a: Location, b: Location, *, threshold: float | None, as_json: bool) -> int:
    """With a threshold, registers, memory or spills that grow by more are a regression."""
    with progress_task() as task:
        found = diff_binaries(bench, open_binary(bench, a, task), open_binary(bench, b, task), task)
    regressions = [] if threshold is None else found.regressions(threshold)
    if as_json:
        print_json({**diff_record(found), "regressions": len(regressions)})
    else:
        for line in diff_lines(found, readable_names(bench, (change.kernel for change in found.changes))):
            print_text(plain_text(line.spans))
        for change in regressions:
            print_text(f"Regression: {change.field} of {change.kernel} grew by more than {threshold:g}%.")
    return 1 if regressions else 0
