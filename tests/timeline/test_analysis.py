from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.analysis.timeline import coverage
from ktui.analysis.timeline.layout import lay_out
from ktui.analysis.timeline.loops import find_loops
from ktui.analysis.timeline.totals import complete
from ktui.model.location import Place
from ktui.model.task import Task
from ktui.model.timeline import KINDS, Events, Lane, Site, Timeline
from ktui.ui.panes.timeline.cells import lane_cells
from ktui.ui.panes.timeline.viewport import Viewport
from ktui.workbench.timeline import places
from tests.support import needs
from tests.timeline.synthetic import BODY, write_trace

SITES = tuple(Site(kind, kind, kind) for kind in KINDS)
EVENT = st.tuples(st.integers(0, 9), st.integers(0, 12), st.integers(0, 12), st.integers(0, len(KINDS) - 1))


def timeline_of(*lanes):
    """Each event is the time since the last began, its duration, its stall and its site."""
    tables = [np.array(lane, np.int64).reshape(-1, 4) for lane in lanes]
    bounds = np.cumsum([0, *map(len, tables)]).tolist()
    _, duration, stall, site = np.concatenate(tables).T
    events = Events(
        np.concatenate([t[:, 0].cumsum() for t in tables]), duration, np.minimum(stall, duration), site
    )
    rows = tuple(Lane(f"lane {n}", "", bounds[n], bounds[n + 1]) for n in range(len(lanes)))
    end = int((events.start + duration).max(initial=0))
    return complete(Timeline("t", "test", end=end, lanes=rows, sites=SITES, events=events))


def state_at(timeline, lane, cycle):
    events = timeline.events
    begun = [event for event in range(lane.first, lane.stop) if events.start[event] <= cycle]
    into = cycle - events.start[begun[-1]] if begun else None
    if into is None or into >= events.duration[begun[-1]]:
        return None
    site = events.site[begun[-1]]
    return (
        site
        if into >= events.stall[begun[-1]]
        else coverage.WAITING
        if KINDS[site] == "wait"
        else coverage.BLOCKED
    )


@given(
    st.lists(st.lists(EVENT, max_size=40), min_size=1, max_size=3), st.integers(-5, 60), st.integers(1, 40)
)
def test_time_by_state_equals_a_count_of_every_cycle(lanes, left, scale):
    timeline = timeline_of(*lanes)
    for lane in timeline.lanes:
        expected = np.zeros((6, coverage.HIDDEN))
        for cycle in range(6 * scale):
            if (state := state_at(timeline, lane, left + cycle)) is not None:
                expected[cycle // scale, state] += 1
        assert (coverage.time_by_state(timeline, lane, left + scale * np.arange(7.0)) == expected).all()


def test_a_cell_shows_what_dominates_it_wherever_a_sample_would_fall():
    # Every cell begins, ends and is centred on a short scalar instruction.
    cell = [(1, 1, 0, 0), (1, 4, 0, 2), (4, 1, 0, 0), (1, 3, 0, 2), (3, 1, 0, 0)]
    layout = lay_out(timeline_of(cell * 50), Task())
    assert lane_cells(layout, 0, Viewport(1, 10, 50), "name", None).glyphs == ["T"] * 50


@pytest.mark.parametrize(("mode", "label"), [("name", "ds_read_b128"), ("number", "#2"), ("address", "1004")])
def test_close_up_a_block_is_labelled(read, tmp_path, mode, label):
    layout = lay_out(read(write_trace(tmp_path)), Task())
    assert f"▏{label} " in "".join(lane_cells(layout, 0, Viewport(100_000, 0.5, 80), mode, None).glyphs)


def test_a_pipe_is_busy_once_however_many_use_it():
    layout = lay_out(timeline_of([(0, 20, 0, 2)], [(5, 6, 2, 2), (25, 4, 0, 1)]), Task(), by_pipe=True)
    busy = {
        lane.name: coverage.time_by_state(layout.drawn, lane, np.array([0.0, 99])).sum()
        for lane in layout.drawn.lanes
    }
    assert busy == {"tensor": 20, "vector": 4}


def test_filters(read, tmp_path):
    timeline = read(write_trace(tmp_path, waves=4))
    assert np.flatnonzero(lay_out(timeline, Task(), only="mfma").kept).tolist() == [6]
    assert not lay_out(timeline, Task(), only="!wait").overview[:, coverage.WAITING].any()
    assert lay_out(timeline, Task(), only="lane:simd2").rows == (2,)


def test_loops_give_figures_for_each_iteration(read, tmp_path):
    (loop,) = find_loops(read(write_trace(tmp_path, waves=2, iterations=3)), Task())
    assert (loop.head, loop.tail, loop.iterations["number"].tolist()) == (1, 8, [1, 2, 3] * 2)
    assert (set(loop.iterations["duration"]), set(loop.iterations["stall"])) == ({292}, {248})


def test_ranges_count_what_lies_inside_them(ktui, tmp_path):
    folder = write_trace(tmp_path, waves=1)
    found = ktui("trace", folder, "--range", "0:100", "--range", "50:120", "--json").json
    assert found["classes"] == {"vector": 1, "lds": 1, "memory": 1, "wait": 2}
    assert found["stall_by_cause"] == {"memory wait": 56, "LDS wait": 40, "VMEM busy": 8}
    assert ktui("trace", folder, "--range", "0:60ns", "--json").json["ranges"] == [[0, 120]]
    assert ktui("trace", folder, "--range", "9:3").status == 2


def test_places_go_both_ways(read, tmp_path):
    timeline = read(write_trace(tmp_path, unroll=2))
    assert places.place_of(timeline, 3) == Place("/src/kernel.py", 12, "kernel", 8)
    then = "".join(f"line {n}\n" for n in range(1, 20))
    open_now = {"/home/me/other.py": "", "/home/me/kernel.py": f"# new\n{then}"}
    script = places.script_lines(replace(timeline, sources={"/src/kernel.py": then}), open_now)
    assert places.place_of(timeline, 3, script) == Place("/home/me/kernel.py", 13, "kernel", 8)
    moved = places.sites_at(timeline, Place("/home/me/kernel.py", 13), script)
    assert np.flatnonzero(moved).tolist() == [3, 10]
    assert np.flatnonzero(places.sites_at(timeline, places.place_of(timeline, 3))).tolist() == [3]
    assert np.flatnonzero(places.sites_at(timeline, Place("/home/me/kernel.py", 12))).tolist() == [3, 10]


def test_diff_follows_instructions_that_moved_and_changed_registers(ktui, tmp_path):
    edited = [("s_nop 1", 9, 8, 8), *BODY]
    edited[5] = ("s_waitcnt vmcnt(0)", 9, 300, 300)
    edited[6] = (edited[6][0].replace("v[8:9]", "v[10:11]"), *edited[6][1:])
    before, after = write_trace(tmp_path / "a"), write_trace(tmp_path / "b", body=edited)
    outcome = ktui("diff", before, after, "--json")
    changes = [(one["text"], one["before"], one["after"]) for one in outcome.json["changes"]]
    assert (outcome.status, changes) == (0, [("s_waitcnt vmcnt(0)", 1200, 1800), ("s_nop 1", None, 48)])
    assert ktui("diff", before, after, "--threshold", "10").status == 1
    assert ktui("diff", before, before, "--json").json["changes"] == []


def test_diff_refuses_figures_of_different_methods(ktui, tmp_path):
    outcome = ktui("diff", write_trace(tmp_path), needs.SAMPLES / "gemm_relu_pipelined.trace.json.gz")
    assert outcome.status == 2 and "different methods" in outcome.stderr
