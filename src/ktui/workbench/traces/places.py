"""Between the sites of a timeline and the one cursor."""

import posixpath
from collections.abc import Mapping, Sequence

import numpy as np

from ktui.model.location import Place
from ktui.model.text import Span
from ktui.model.timeline import Array, Site, Timeline
from ktui.workbench.traces.study import Study

_LEAST_SHARE = 0.005


def same_file(one: str, other: str) -> bool:
    """A trace is often made in another folder, or on another machine."""
    return posixpath.basename(one) == posixpath.basename(other)


def _starts_kernel(site: Site) -> bool:
    return site.heading and site.address is not None


def place_of(timeline: Timeline, index: int, open_files: Sequence[str] = ()) -> Place:
    """A file of the same name among `open_files` stands for the one that the trace names."""
    site = timeline.sites[index]
    file, line = site.frames[-1] if site.frames else (None, None)
    if file and file not in open_files:
        file = next((other for other in open_files if same_file(other, file)), file)
    earlier = (timeline.sites[row] for row in range(index, -1, -1)) if site.address is not None else ()
    kernel = next(filter(_starts_kernel, earlier), None)
    if kernel is None or kernel.address is None or site.address is None:
        return Place(file, line, exact=site.exact)
    return Place(file, line, kernel.text, site.address - kernel.address, site.exact)


def sites_at(timeline: Timeline, place: Place) -> Array:
    """By site, whether it is the place's instruction or, failing that, comes from its line."""
    found = np.zeros(len(timeline.sites), bool)
    if place.kernel and place.address is not None:
        wanted = None
        for index, site in enumerate(timeline.sites):
            if _starts_kernel(site):
                wanted = (site.address or 0) + place.address if site.text == place.kernel else None
            elif wanted is not None and site.address == wanted:
                found[index] = True
    if place.file and place.line and not found.any():
        ending = f"{posixpath.basename(place.file)}:{place.line}"
        for index, site in enumerate(timeline.sites):
            if ending in site.source:
                found[index] = any(
                    line == place.line and same_file(file, place.file) for file, line in site.frames
                )
    return found


def line_shares(study: Study, files: Mapping[str, str]) -> tuple[str, dict[int, Span]] | None:
    """For the first of `files` that the timeline knows with that text, each line's share of the time."""
    total = max(1, int(study.totals.latency.sum()))
    for file, text in files.items():
        if any(same_file(path, file) and then != text for path, then in study.timeline.sources.items()):
            continue
        shares = {line.line: line.latency / total for line in study.lines if same_file(line.file, file)}
        if shares:
            return file, {
                line: (f"{share:.0%}", "accent") for line, share in shares.items() if share >= _LEAST_SHARE
            }
    return None
