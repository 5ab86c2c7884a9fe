"""`ktui diff` of two traces: how their hotspots changed."""

from ktui.analysis.timeline.compare import compare, compared
from ktui.cli.output import print_json, print_table, print_text, progress_task
from ktui.model.location import Location
from ktui.workbench.bench import Bench
from ktui.workbench.timeline import wording
from ktui.workbench.timeline.opening import open_trace
from ktui.workbench.timeline.records import comparison_record

_TEXT_ROWS = 25
_TEXT_WIDTH = 80


def diff(bench: Bench, a: Location, b: Location, *, threshold: float | None, as_json: bool) -> int:
    """Fails only with a `threshold`, if the second trace is longer by more than that percentage."""
    with progress_task() as task:
        before, after = (open_trace(bench, location, task=task).timeline for location in (a, b))
    changes = compare(before, after)
    old, new = (timeline.span or int(timeline.totals.latency.sum()) for timeline in (before, after))
    regressed = threshold is not None and new > old * (1 + threshold / 100)
    if as_json:
        print_json(comparison_record(before, after, changes) | {"regressed": regressed})
        return int(regressed)
    print_text(
        wording.comparison(before, after, len(changes)) + (f", in {after.unit}" if after.unit != "ns" else "")
    )
    rows = [
        [
            ("+" if change.delta > 0 else "-") + wording.figure(after, abs(change.delta)),
            wording.figure(after, change.before),
            wording.figure(after, change.after),
            change.text[:_TEXT_WIDTH],
        ]
        for change in changes[:_TEXT_ROWS]
    ]
    if rows:
        print_table(
            [compared(after)[0].upper(), "BEFORE", "AFTER", wording.site_name(after).upper()],
            rows,
            (0, 1, 2),
        )
    if regressed:
        print_text(f"The second trace is more than {threshold:g}% longer.")
    return int(regressed)
