"""rocprofv3's SQLite output, read through the views of its published schema.

The tables' own names end in a UUID. Nothing is read of the process, whose environment the file holds.
"""

import contextlib
import functools
import json
from collections.abc import Container

from ktui.analysis.timeline.activity import ANNOTATION, HOST_CALL, Activity
from ktui.formats.sqlite import Database, whole_number
from ktui.model.task import Task
from ktui.model.timeline import COPY_PIPE
from ktui.vendors.amd.reports.counters import Collection
from ktui.vendors.amd.reports.device import Device, describe, find_agent
from ktui.vendors.amd.reports.kernel_trace import Recording
from ktui.vendors.amd.reports.launch import Dispatch

_AGENT = "agent_abs_index|agent_absolute_index"
_SHAPE = (
    *("name", _AGENT, "grid_x", "grid_y", "grid_z", "workgroup_x", "workgroup_y", "workgroup_z"),
    *("lds_size", "scratch_size", "vgpr_count", "accum_vgpr_count", "sgpr_count"),
)


def has_counters(database: Database) -> bool:
    return any(True for _ in database.rows("rocpd_pmc_event", ("id",), "1 LIMIT 1"))


def read_counters(database: Database, detailed: Container[int], task: Task) -> Collection:
    collection, agents = Collection(detailed, task), _agents(database)
    # Schema 3 has a view that sums a counter's instances. In schema 4 they are a row each.
    view = "counters_collection" if "counters_collection" in database.tables else "kernel_pmc_events"
    counters: dict[object, dict[str, float]] = {}
    for guid, number, name, value in database.rows(
        view, ("guid", "dispatch_id", "counter_name|pmc_name", "value|pmc_value")
    ):
        if isinstance(value, int | float) and abs(value) < 1e30:
            own = counters.setdefault((guid, number), {})
            own[str(name)] = own.get(str(name), 0) + value
    for guid, number, start, end, *shape in database.rows(
        "kernels", ("guid", "dispatch_id", "start", "end", *_SHAPE)
    ):
        if (guid, number) in counters:
            dispatch = _dispatch(agents, *shape)
            counted = collection.add((guid, number), dispatch, whole_number(start), whole_number(end))
            counted.counters = counters[guid, number]
    collection.losses.append(database.loss)
    return collection


def read_activity(database: Database, task: Task, kernels_only: bool) -> Activity:
    recording, agents = Recording(task), _agents(database)
    activity, stream = recording.activity, functools.cache(recording.stream)
    kernel = functools.cache(lambda *shape: recording.define(_dispatch(agents, *shape)))
    place = ("start", "end", "pid", "stack_id")
    for start, end, pid, cause, queue, *shape in database.rows("kernels", (*place, "queue_id", *_SHAPE)):
        activity.add(stream(shape[1], queue, pid), kernel(*shape), start, end, _cause(pid, cause))
    if not kernels_only:
        sides = (f"{side}_agent_abs_index|{side}_agent_absolute_index" for side in ("src", "dst"))
        for start, end, pid, cause, name, source, target in database.rows(
            "memory_copies", (*place, "name", *sides)
        ):
            track = activity.track(
                f"GPU agent {source if str(name).endswith('TO_HOST') else target}", "copies"
            )
            activity.add(track, recording.named(name, COPY_PIPE), start, end, _cause(pid, cause))
        for start, end, pid, cause, thread, name, category in database.rows(
            "regions", (*place, "tid", "name", "category")
        ):
            work = recording.named(name, ANNOTATION if "MARKER" in str(category) else HOST_CALL)
            activity.add(
                activity.track(f"Process {pid}", f"thread {thread}"), work, start, end, _cause(pid, cause)
            )
    activity.losses.append(database.loss)
    return recording.finish()


def _agents(database: Database) -> dict[str, Device]:
    agents = {}
    columns = ("absolute_index", "type", "name", "product_name", "extdata")
    for number, kind, name, product, more in database.rows("rocpd_info_agent", columns):
        fields = {"name": name, "product_name": product}
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            fields = json.loads(more) | fields
        if kind == "GPU":
            agents[str(number)] = describe(fields)
    return agents


def _dispatch(agents: dict[str, Device], name: object, agent: object, *sizes: object) -> Dispatch:
    numbers = tuple(map(whole_number, sizes))
    return Dispatch(str(name), find_agent(agents, agent), str(agent), numbers[:3], numbers[3:6], *numbers[6:])


def _cause(pid: object, number: object) -> int:
    """A call shares its `stack_id` with the work that it starts."""
    return (
        (pid & 0x3FFFFF) << 40 | number & 2**40 - 1
        if isinstance(pid, int) and isinstance(number, int) and number
        else 0
    )
