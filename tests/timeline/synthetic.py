"""Writes folders in the layout of rocprofv3's decoded thread traces."""

import json

import numpy as np

# text, category, stall, duration
BODY = [
    ("global_load_dwordx4 v[0:3], v[4:5], off", 4, 8, 12),
    ("ds_read_b128 v[8:11], v6", 5, 0, 8),
    ("s_waitcnt lgkmcnt(0)", 9, 40, 40),
    ("v_add_f32_e32 v1, v2, v3", 6, 0, 4),
    ("s_waitcnt vmcnt(0)", 9, 200, 200),
    ("v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[8:9], a[0:3]", 6, 12, 20),
    ("s_add_i32 s0, s0, 1", 2, 0, 4),
]
BRANCH = ("s_cbranch_scc1 65528", 7, 0, 4)


def write_torch_trace(path, kernels):
    """For each kernel, torch.profiler writes the launch, the kernel, and a flow's two ends between them."""
    launch = (
        '{{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":77,"tid":78,"ts":{t}.125,"dur":3.5,'
        '"args":{{"External id":{n},"cbid":211,"correlation":{n}}}}},\n'
        '{{"ph":"s","id":{n},"pid":77,"tid":78,"ts":{t}.125,"cat":"ac2g","name":"ac2g"}},\n'
        '{{"ph":"X","cat":"kernel","name":"void at::elementwise_kernel<128, {k}>(int, float*)","pid":0,'
        '"tid":7,"ts":{u}.5,"dur":6.25,"args":{{"External id":{n},"device":0,"stream":7,"correlation":{n},'
        '"registers per thread":32,"shared memory":0,"grid":[512,1,1],"block":[128,1,1]}}}},\n'
        '{{"ph":"f","id":{n},"pid":0,"tid":7,"ts":{u}.5,"cat":"ac2g","name":"ac2g","bp":"e"}},\n'
    )
    with path.open("w") as file:
        file.write('{"schemaVersion":1,"traceEvents":[\n')
        for n in range(kernels):
            file.write(launch.format(n=n, k=n % 40, t=(t := 6_200_000_000_000 + 10 * n), u=t + 5))
        file.write('{"ph":"M","name":"process_name","pid":0,"args":{"name":"GPU 0"}}],"traceName":"t"}')
    return path


def dump(path, document):
    path.write_text(json.dumps(document, separators=(",", ":")))


def write_trace(
    folder,
    waves=2,
    iterations=3,
    unroll=1,
    body=BODY,
    clock_samples=2,
    seed=None,
    version="3.0.0",
    kernel="kernel",
    gap=0,
):
    """Each wave runs the same loop in a slot of its own. With `seed`, stalls vary.

    `gap` cycles pass before each instruction.
    """
    folder.mkdir(parents=True, exist_ok=True)
    program = [*body * unroll, BRANCH]
    rows = [[f"; {kernel}", 0, 0, "kernel()", 1, 4096, 0, 0, 0, 0]]
    for row, (text, *_) in enumerate(program, 1):
        rows.append([text, 0, row, f"/src/kernel.py:{10 + (row - 1) % 7}", 1, 4092 + 4 * row, 0, 0, 0, 0])
    dump(folder / "code.json", {"code": rows, "version": version})
    table = np.tile([(*traits, row) for row, (_, *traits) in enumerate(program, 1)], (iterations, 1))
    random, index, occupancy, last = np.random.default_rng(seed), {}, [], 0
    for wave in range(waves):
        category, stall, duration, row = table.T.copy()
        if seed is not None:
            extra = 4 * random.integers(0, 8, len(stall)) * (stall > 0)
            stall, duration = stall + extra, duration + extra
        begin = 100_000 + 4 * wave
        time = begin + (duration + gap).cumsum() - duration
        end, simd, slot = int(time[-1] + duration[-1]), wave % 4, wave // 4
        name = f"se0_sm{simd}_sl{slot}_wv0.json"
        # Real files hold about one run of states for every two instructions.
        states = np.stack([2 + (stall > 0), duration], 1)[::2].tolist()
        instructions = np.stack([time, category, stall, duration, row], 1).tolist()
        record = {
            "begin": begin,
            "cu": 1,
            "end": end,
            "instructions": instructions,
            "timeline": states,
            "waitcnt": None,
        }
        dump(folder / name, {"num_insts": len(time), "num_stitched": len(time), "wave": record})
        index.setdefault(simd, {})[slot] = {"0": [name, begin, end]}
        occupancy += [[begin, 1, simd, slot, 1, 1], [end, 1, simd, slot, 0, 1]]
        last = max(last, end)
    dump(
        folder / "filenames.json",
        {"gfxip": 9, "version": version, "wave_filenames": {"0": index} if waves else None},
    )
    dump(folder / "occupancy.json", {"0": occupancy, "dispatches": {"1": "kernel"}, "version": version})
    ticks = (
        np.linspace(100_000, 100_000 + (last - 100_000) // 20 * 20 + 20, clock_samples).astype(int).tolist()
    )
    readings = [[tick, 7_000_000 + tick // 20] for tick in ticks]
    dump(folder / "realtime.json", {"SE0": readings, "metadata": {"frequency": 100_000_000}})
    return folder
