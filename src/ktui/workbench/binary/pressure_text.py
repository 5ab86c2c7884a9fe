"""The wording of register pressure. It lies apart from the analysis, which is slow to import."""

from collections.abc import Iterator, Sequence

from ktui.analysis.assembly.pressure import counts_at, peak_of, per_thread, relief_for
from ktui.model.pressure import LiveValue, Pressure
from ktui.model.text import Span, plural

_PLACES_SHOWN = 6


def margins(pressure: Pressure) -> dict[int, list[Span]]:
    """By place, the counts as columns. Those of the peak stand out."""
    totals, found = per_thread(pressure), {}
    most = max(totals)
    for index in sorted(range(len(totals)), key=totals.__getitem__):
        if counts := counts_at(pressure, index):
            text = "".join(
                f"{count:>3}{file.prefix} " for count, file in zip(counts, pressure.files, strict=True)
            )
            found[pressure.places[index]] = [(text, "warning" if totals[index] == most else "muted")]
    return found


def place_text(pressure: Pressure, index: int) -> str:
    place = pressure.places[index]
    return f"{place:#x}" if pressure.in_binary else f"line {place}"


def _places_text(pressure: Pressure, indexes: Sequence[int]) -> str:
    places = list(dict.fromkeys(place_text(pressure, index) for index in indexes))
    more = f" and {len(places) - _PLACES_SHOWN} more" if len(places) > _PLACES_SHOWN else ""
    return ", ".join(places[:_PLACES_SHOWN]) + more


def definition_cells(pressure: Pressure, value: LiveValue) -> tuple[str, str]:
    """Where a value was defined, and by what."""
    if not value.definitions:
        return "the start", ""
    return _places_text(pressure, value.definitions), pressure.texts[value.definitions[0]]


def counts_text(pressure: Pressure, index: int) -> str:
    counts = zip(counts_at(pressure, index) or (), pressure.files, strict=False)
    return ", ".join(f"{count} {file.title}" for count, file in counts)


def summary_lines(pressure: Pressure) -> Iterator[list[Span]]:
    """Each line's first span is its label."""
    peak = peak_of(pressure)
    allocated = f" · {pressure.allocated} allocated" if pressure.allocated else ""
    yield [
        ("peak    ", "muted"),
        (counts_text(pressure, peak), "strong"),
        (f" at {place_text(pressure, peak)}{allocated}", ""),
    ]
    yield [("waves   ", "muted"), (_relief_text(pressure), "")]
    spills = f"{plural(len(pressure.spills), 'instruction')}, at {_places_text(pressure, pressure.spills)}"
    yield [("spills  ", "muted"), (spills, "warning") if pressure.spills else ("none", "")]
    for caveat in pressure.caveats:
        yield [("note    ", "muted"), (caveat, "warning")]


def _relief_text(pressure: Pressure) -> str:
    if pressure.dynamic_bytes is None:
        return "unknown until the size of its dynamic shared memory is given"
    now = pressure.fit(pressure.allocated) if pressure.allocated else None
    if now is None or pressure.allocated is None:
        return "unknown: nothing states how many registers it allocates, or the target's limits"
    fitting = f"{now.waves} per {now.unit} for blocks of {now.threads}, estimated"
    relief = relief_for(pressure)
    if relief is None:
        return f"{fitting}. Fewer registers gain none: the limit is {now.limited_by}"
    excess = max(per_thread(pressure)) - relief.registers
    values = f"{excess} of them live at the peak" if excess > 0 else "which the peak already allows"
    going = plural(pressure.allocated - relief.registers, "register")
    return f"{fitting}. For {relief.then.waves}, {going} must go (down to {relief.registers}), {values}"
