"""The passes of recent kernels, so that those of an unchanged kernel need not be sent and compared again."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ktui.model.passes import Link, Pass, Snapshot

_KEPT = 48


@dataclass(frozen=True)
class HeldPasses:
    passes: tuple[Pass, ...]
    lines: Sequence[int]
    """Those of the kernel that they were made from."""

    def at(self, lines: Sequence[int]) -> tuple[Pass, ...]:
        """Returns them for the same kernel on other lines."""
        if lines == self.lines:
            return self.passes
        moves = dict(zip(self.lines, lines, strict=True))
        # Passes share their snapshots, which is how one that changed nothing is told.
        snapshots = {id(one): one for each in self.passes for one in (each.before, each.after) if one}
        moved = {identity: _moved(snapshot, moves) for identity, snapshot in snapshots.items()}
        return tuple(
            replace(one, before=moved[id(one.before)], after=one.after and moved[id(one.after)])
            for one in self.passes
        )


_held: dict[str, HeldPasses] = {}
"""By the host's key, which sums up all that they came from. The latest comes last."""
_lock = threading.Lock()


def held_now() -> dict[str, HeldPasses]:
    with _lock:
        return dict(_held)


def hold(key: str, held: HeldPasses) -> None:
    with _lock:
        _held.pop(key, None)
        _held[key] = held
        for oldest in list(_held)[:-_KEPT]:
            del _held[oldest]


def _moved(snapshot: Snapshot, moves: Mapping[int, int]) -> Snapshot:
    links = tuple(Link(link.row, moves.get(link.line, link.line), link.exact) for link in snapshot.links)
    return replace(snapshot, links=links)
