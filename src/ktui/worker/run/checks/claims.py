"""Decides which outputs one claim of an assertion really tests."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from ktui.worker.run.checks.assertions import Claim
from ktui.worker.run.checks.readings import Basis, Readings, Site, value_of
from ktui.worker.run.checks.steps import Route
from ktui.worker.run.provenance.meetings import independent_of
from ktui.worker.run.provenance.origins import Output, Source, origin_of

# A similarity is asked to exceed 0.9 or 30 dB. Only a difference is asked to exceed less than this.
_LEAST_SIMILARITY = 0.5


def compared_sources(basis: Basis) -> list[Source]:
    """Those that met other values while they were still tensors or arrays."""
    return [
        source
        for found in basis.found
        if found.route > Route.ONLY_SANITY and not found.reading.judged
        for source in found.reading.origin.sources
        if source.meeting
    ]


def compared_in_python(readings: Readings, basis: Basis) -> list[Source]:
    """Those that met other values only as Python numbers, as in `out.item() == 3`. Nothing was measured."""
    measured = {one.output for found in basis.found for one in found.reading.origin.sources if one.meeting}
    if all(found.reading.origin.outputs <= measured for found in basis.found):
        return []
    sources = []
    for site, *operands in basis.pairs:
        sides = [readings.basis(site, operand) for operand in operands]
        for ours, theirs in (sides, sides[::-1]):
            candidates = [source for source in _plain_sources(ours) if source.output not in measured]
            tested, twins = independent_of(
                frozenset(one.output for one in candidates), _outputs_in(theirs) | measured
            )
            if not twins:
                sources += [source for source in candidates if source.output in tested]
    return sources


def rests_on_a_copy(basis: Basis, source: Source) -> bool:
    """Whether the other side may be another launch's output that lost its origin in a list."""
    if not source.meeting or source.meeting.agreement.max_abs_error:
        return False
    copies = [found.reading for found in basis.found if found.is_latest and found.reading.how == "array"]
    others = frozenset(
        output
        for reading in copies
        if source.output not in reading.origin.outputs
        for output in reading.origin.outputs
        if output.name == source.output.name and output.problem == source.output.problem
    )
    return bool(independent_of(frozenset([source.output]), others)[1])


def demands_a_difference(readings: Readings, site: Site, claim: Claim) -> bool:
    """As `assert (out - x).abs().max() > 0` does. A wrong kernel satisfies that as well as a right one."""
    node = claim.node
    if not isinstance(node, ast.Compare) or len(node.ops) != 1:
        return False
    operator, (left, right) = node.ops[0], (node.left, *node.comparators)
    if isinstance(operator, ast.Eq | ast.NotEq):
        return isinstance(operator, ast.NotEq) == claim.holds_if
    if not isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
        return False
    left_is_larger = isinstance(operator, ast.Gt | ast.GtE) == claim.holds_if
    smaller = right if left_is_larger else left
    bound = value_of(smaller, site.frame)
    return (
        isinstance(bound, int | float)
        and bound < _LEAST_SIMILARITY
        and not readings.basis(site, smaller).found
    )


def suspects(sources: Sequence[Source]) -> list[Source]:
    """Of the sources of a claim that failed, those that are furthest from what they were set against."""

    def distance(source: Source) -> float:
        if source.meeting is None:
            return 0.0
        agreement = source.meeting.agreement
        return float("inf") if agreement.not_finite else agreement.relative_error

    present = [
        one for one in sources if not isinstance(one.part, tuple) or one.part[0].share_in(one.part[1:])
    ]
    refuted = [source for source in present if source.meeting and source.meeting.holds is False]
    furthest = max(map(distance, present), default=0.0)
    return refuted or [source for source in present if distance(source) >= furthest / 2]


def _plain_sources(basis: Basis) -> list[Source]:
    return [
        replace(source, part="some") if found.how == "array" and route == Route.PART else source
        for found, route in ((one.reading, one.route) for one in basis.found)
        if route >= Route.PART and found.how in ("scalar", "array")
        for source in found.origin.sources
    ]


def _outputs_in(basis: Basis) -> frozenset[Output]:
    read = (found.reading.origin.outputs for found in basis.found)
    return origin_of(basis.values).outputs.union(*read)
