"""Small files of each profiler, written from its documented layout, for tests and fuzzing."""

import contextlib
import json
import sqlite3

SECRET = "HF_TOKEN=hunter2"

NCU_TEXT = """\
==PROF== Connected to process 7 (/app)
step 1, loss 0.5
==PROF== Disconnected from process 7
[7] app@127.0.0.1
  void ns::scale<4>(float *, int) (8, 2, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 9.0
    Section: GPU Speed Of Light Throughput
    ----------------------- ----------- ------------
    Metric Name             Metric Unit Metric Value
    ----------------------- ----------- ------------
    Memory Throughput                 %         3.42
done in 12 s, with a long line that the program printed  99
    Duration                         us       777.95
    Compute (SM) Throughput           %         7.14
    ----------------------- ----------- ------------

    OPT   Est. Speedup: 87.88%
          The grid is too small to fill the device,
          so launch more blocks.

    Section: Launch Statistics
    -------------------------------- --------------- ---------------
    # SMs                                         SM             132
    Threads                                   thread           4,096
    -------------------------------- --------------- ---------------
  add(float*), 2022-Aug-02 03:37:38, Context 1, Stream 7
    Section: Command line profiler metrics
    ---------------------- --------------- ------------
    gpu__time_duration.sum         msecond         1.50
    ---------------------- --------------- ------------
"""

AGENTS = """\
"Node_Id","Logical_Node_Id","Agent_Type","Num_Xcc","Cu_Count","Max_Waves_Per_Cu","Max_Engine_Clk_Fcompute",\
"Name","Product_Name"
0,0,"CPU",1,64,0,0,"EPYC","EPYC"
2,2,"GPU",8,304,32,2100,"gfx942","AMD Instinct MI300X"
"""
_TRACE_TITLES = (
    "Kind,Agent_Id,Queue_Id,Dispatch_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,"
    "LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,"
    "Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z\n"
)
_COUNTER_TITLES = (
    "Dispatch_Id,Agent_Id,Process_Id,Grid_Size,Kernel_Name,Workgroup_Size,LDS_Block_Size,Scratch_Size,"
    "VGPR_Count,Accum_VGPR_Count,SGPR_Count,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n"
)
SAMPLES = """\
Sample_Timestamp,Dispatch_Id,Instruction,Instruction_Comment,Wave_Issued_Instruction,Stall_Reason
5,1,s_waitcnt vmcnt(0),/a/k.hip:2,0,ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT
6,3,s_waitcnt vmcnt(0),/a/k.hip:2,0,ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT
7,2,"v_add_f32 v0, v1, v2",/a/k.hip:1,1,ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_OTHER_WAIT
"""
KERNELS = ("void gemm<64>(float*, int)", "add(float*)")
_EPOCH = 13_386_742_234_691_895


def dispatches(count):
    """The number, kernel, start and end of each. They take turns, and leave the GPU idle for 500 ns."""
    start = _EPOCH
    for number in range(count):
        end = start + (1000 if number % 2 else 8000 + number % 3)
        yield number + 1, KERNELS[number % 2], start, end
        start = end + 500


def kernel_trace_lines(count):
    yield _TRACE_TITLES
    for n, name, start, end in dispatches(count):
        yield f'KERNEL_DISPATCH,Agent 2,1,{n},"{name}",{n},{start},{end},32768,0,120,8,32,64,4,1,65536,8,1\n'


def write_kernels(path, kernels, start=_EPOCH):
    """Writes a kernel trace of launches, each given by its name, its time and its workgroups along x."""
    lines = [_TRACE_TITLES]
    for n, (name, time, groups) in enumerate(kernels, 1):
        times = f"{start},{(start := start + time)}"
        lines.append(
            f'KERNEL_DISPATCH,Agent 2,1,{n},"{name}",{n},{times},0,0,8,0,32,64,1,1,{64 * groups},128,1\n'
        )
    path.write_text("".join(lines))
    return path


def counter_collection(counters, process=7):
    """Of the first dispatch of `kernel_trace_lines`."""
    start = _EPOCH + process
    place = f'1,Agent 2,{process},524288,"{KERNELS[0]}",256,32768,0,120,8,32'
    return _COUNTER_TITLES + "".join(
        f"{place},{name},{value},{start},{start + 9000}\n" for name, value in counters
    )


def write_database(path, tables):
    """`tables` maps the name and columns of each, as SQL spells them, to its rows."""
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA page_size = 512")
        for table, rows in tables.items():
            database.execute(f"CREATE TABLE {table}")
            marks = ",".join("?" * (table.count(",") + 1))
            database.executemany(f"INSERT INTO {table.partition('(')[0]} VALUES ({marks})", rows)
    return path


def write_nsys(path, count=4):
    process = 1 << 48 | 77 << 24
    kernels = (
        (start, end, 0, 7, n, process, 1 + KERNELS.index(name), 32, 1024, 2, 1, 64, 4, 1)
        for n, name, start, end in dispatches(count)
    )
    calls = (
        (start - 400, start - 100, n, process | 78, 3) for n, _, start, _ in dispatches(min(count, 1000))
    )
    return write_database(
        path,
        {
            "StringIds(id INTEGER PRIMARY KEY, value)": enumerate(
                (*KERNELS, "cudaLaunchKernel_v7000", SECRET), 1
            ),
            "TARGET_INFO_SYSTEM_ENV(name, value)": [("DeviceEnvironment", SECRET)],
            "TARGET_INFO_GPU(id, name, smCount)": [(0, "NVIDIA H100", 132)],
            "CUPTI_ACTIVITY_KIND_RUNTIME(start, end, correlationId, globalTid, nameId)": calls,
            "CUPTI_ACTIVITY_KIND_KERNEL(start, end, deviceId, streamId, correlationId, globalPid, "
            "demangledName, registersPerThread, gridX, gridY, gridZ, blockX, blockY, blockZ)": kernels,
        },
    )


def write_rocpd(path, schema=3, counters=()):
    """Has the columns of the published views, whose names differ between schemas 3 and 4."""
    agent, view = "agent_abs_index", "counters_collection(guid, dispatch_id, counter_name, value)"
    if schema == 4:
        agent, view = "agent_absolute_index", "kernel_pmc_events(guid, dispatch_id, pmc_name, pmc_value)"
    gpu = {"cu_count": 304, "num_xcc": 8, "max_engine_clk_fcompute": 2100, "max_waves_per_cu": 32}
    kernels = [
        ("g", n, name, 2, 1, 7, n, start, end, 65536, 8, 1, 64, 4, 1, 32768, 0, 120, 8, 32)
        for n, name, start, end in dispatches(4)
    ]
    return write_database(
        path,
        {
            "rocpd_info_process(environment, pid)": [(SECRET, 7)],
            "rocpd_info_agent(absolute_index, type, name, product_name, extdata)": [
                (2, "GPU", "gfx942", "AMD Instinct MI300X", json.dumps(gpu))
            ],
            f"kernels(guid, dispatch_id, name, {agent}, queue_id, pid, stack_id, start, end, grid_x, grid_y, "
            "grid_z, workgroup_x, workgroup_y, workgroup_z, lds_size, scratch_size, vgpr_count, "
            "accum_vgpr_count, sgpr_count)": kernels,
            "regions(start, end, pid, stack_id, tid, name, category)": [
                (_EPOCH - 900, _EPOCH - 100, 7, 1, 8, "hipLaunchKernel", "HIP_RUNTIME_API")
            ],
            "rocpd_pmc_event(id, value)": list(enumerate(value for _, value in counters)),
            view: [("g", 1, name, value) for name, value in counters],
        },
    )


def results_json(counters=()):
    """Returns rocprofv3's JSON of what `kernel_trace_lines(4)` holds, with a host's call and a copy."""
    gpu = {"cu_count": 304, "num_xcc": 8, "max_engine_clk_fcompute": 2100, "max_waves_per_cu": 32}
    gpu |= {
        "id": {"handle": 99},
        "logical_node_id": 2,
        "name": "gfx942",
        "product_name": "AMD Instinct MI300X",
    }
    registers = {"arch_vgpr_count": 120, "accum_vgpr_count": 8, "sgpr_count": 32}
    info = {
        "agent_id": {"handle": 99},
        "queue_id": {"handle": 1},
        "group_segment_size": 32768,
        "private_segment_size": 0,
    }
    info |= {"workgroup_size": {"x": 64, "y": 4, "z": 1}, "grid_size": {"x": 65536, "y": 8, "z": 1}}

    def record(number, start, end, **more):
        times = {"start_timestamp": start, "end_timestamp": end}
        return {"size": 1, "correlation_id": {"internal": number}, **times, **more}

    kernels = [
        record(n, start, end, dispatch_info=info | {"kernel_id": KERNELS.index(name), "dispatch_id": n})
        for n, name, start, end in dispatches(4)
    ]
    names = list(dict(counters))
    readings = [{"counter_id": {"handle": names.index(name)}, "value": value} for name, value in counters]
    process = {
        "metadata": {"command": [SECRET]},
        "agents": [gpu],
        "counters": [{"id": {"handle": n}, "name": name} for n, name in enumerate(names)],
        "strings": {"buffer_records": [{"operations": ["hipLaunchKernel", "MEMORY_COPY_HOST_TO_DEVICE"]}]},
        "kernel_symbols": [
            {"kernel_id": n, "formatted_kernel_name": name} | registers for n, name in enumerate(KERNELS)
        ],
        "callback_records": {
            "counter_collection": [{"dispatch_data": kernels[0], "records": readings}] if counters else []
        },
        "buffer_records": {
            "kernel_dispatch": kernels,
            "hip_api": [record(1, _EPOCH - 900, _EPOCH - 100, thread_id=8)],
            "memory_copy": [record(9, _EPOCH - 90, _EPOCH, operation=1, dst_agent_id={"handle": 99})],
        },
    }
    return json.dumps({"rocprofiler-sdk-tool": [process]})


def write_analysis(path):
    system = {"gpu_model": "MI350", "gpu_arch": "gfx950", "cu_per_gpu": 256}
    metrics = [
        ("2.1.11", "VALU Utilization", 40),
        ("7.1.0", "Grid Size", 512),
        ("7.1.1", "Workgroup Size", 64),
    ]
    return write_database(
        path,
        {
            "compute_workload(workload_id, sys_info_extdata)": [(1, json.dumps(system))],
            "compute_kernel(kernel_uuid, workload_id, kernel_name)": [(1, 1, KERNELS[0])],
            "compute_dispatch(kernel_uuid, start_timestamp, end_timestamp)": [(1, 100, 9100)],
            "compute_kernel_metric_view(kernel_uuid, metric_id, metric_name, unit, value_name, value)": [
                (1, number, name, "", "Avg", value) for number, name, value in metrics
            ],
        },
    )
