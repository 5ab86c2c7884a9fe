"""What passes under `python` on a GPU passes under ktui."""

import pytest

from tests.verdicts.support import EXACT_WAYS, KERNELS, WAYS, outcome, run

pytestmark = pytest.mark.gpu

MORE_KERNELS = """

@tilelang.jit
def gather(pages, width):
    @T.prim_func
    def main(
        cache: T.Tensor((pages, width), "float16"),
        rows: T.Tensor((64,), "int32"),
        out: T.Tensor((64, width), "float16"),
    ):
        with T.Kernel(64, threads=256) as b:
            for i in T.Parallel(width):
                out[b, i] = cache[rows[b], i]

    return main


@tilelang.jit(pass_configs={"tl.disable_safe_memory_legalize": True})
def append(length):
    @T.prim_func
    def main(count: T.Tensor((1,), "int32"), log: T.Tensor((length,), "int32")):
        with T.Kernel(1, threads=1):
            log[count[0] * 2**27] = 7
            count[0] = count[0] + 1

    return main

"""


def on_gpu(bench, folder, *bodies, **options):
    return run(bench, folder, *bodies, head=KERNELS + MORE_KERNELS, device="0", **options)


def test_every_way_of_checking_passes(bench, tmp_path):
    ways = [way for name, way in (WAYS | EXACT_WAYS).items() if name != "status"]
    build = on_gpu(bench, tmp_path, "out, ref = scale(256)(x), x * 2", *ways)
    assert (outcome(build), build.error) == (("pass", 0), None)


@pytest.mark.parametrize(
    ("check", "verdict"),
    [("assert torch.equal(y, x + 3)", ("fail", 1)), ("assert (y - (x + 1)).abs().max() < 1e-5", ("pass", 0))],
)
def test_a_hand_written_check_of_a_passed_output(bench, tmp_path, check, verdict):
    assert outcome(on_gpu(bench, tmp_path, "y = torch.empty_like(x)\nshift(256)(x, y)", check)) == verdict


def test_a_first_launch_inside_a_graph_is_checked_and_timed(bench, tmp_path):
    body = """
        y, graph, kernels = torch.empty_like(x), torch.cuda.CUDAGraph(), (shift(256), scale(256))
        with torch.cuda.graph(graph):
            kernels[0](x, y)
            z = kernels[1](y) * x - 1
        graph.replay()
        torch.testing.assert_close(y, x + 1)
        torch.testing.assert_close(z, y * 2 * x - 1)
    """
    build = on_gpu(bench, tmp_path, body)
    assert outcome(build) == ("pass", "pass", 0) and all(kernel.timing for kernel in build.kernels)


def test_several_streams_and_a_long_loop(bench, tmp_path):
    body = """
        streams, outputs = [torch.cuda.Stream() for _ in range(2)], []
        torch.cuda.synchronize()
        for stream, factor in zip(streams, (2.0, 3.0)):
            with torch.cuda.stream(stream):
                torch.cuda._sleep(10**8)
                kernel = scale(256, factor)
                outputs += [[kernel(x + 1) for _ in range(1500)][-1]]
        torch.cuda.synchronize()
        torch.testing.assert_close(outputs, [(x + 1) * 2, (x + 1) * 3])
    """
    assert outcome(on_gpu(bench, tmp_path, body)) == ("pass", "pass", 0)


def test_a_counter_is_put_back_before_each_timed_launch(bench, tmp_path):
    body = """
        count, log = (torch.zeros(n, dtype=torch.int32, device="cuda") for n in (1, 4))
        append(4)(count, log)
        assert count.item() == 1 and log.tolist() == [7, 0, 0, 0]
    """
    build = on_gpu(bench, tmp_path, body)
    assert (outcome(build), build.kernels[0].not_timed) == (("pass", 0), "") and build.kernels[0].timing


@pytest.mark.whole_gpu
def test_an_argument_may_fill_the_device_and_be_freed_again(bench, tmp_path):
    body = """
        pages = int(torch.cuda.mem_get_info()[0] * 0.6) // 2**17
        cache = torch.ones(pages, 2**16, device="cuda", dtype=torch.float16)
        rows = torch.randint(0, pages, (64,), device="cuda", dtype=torch.int32)
        out = torch.empty(64, 2**16, device="cuda", dtype=torch.float16)
        gather(pages, 2**16)(cache, rows, out)
        torch.testing.assert_close(out, cache[rows.long()])
    """
    kept = on_gpu(bench, tmp_path, body)
    assert outcome(kept) == ("pass", 0) and kept.kernels[0].timing
    freed = on_gpu(
        bench, tmp_path, body, "del cache\ntorch.ones(pages, 2**16, device='cuda', dtype=torch.half)"
    )
    assert outcome(freed) == ("pass", 0) and "needed the memory" in freed.kernels[0].not_timed


def test_torch_compile_beside_a_kernel(bench, tmp_path):
    body = """
        def reference(value):
            assert value.dim() == 1
            return (value + 1) * 2

        torch.testing.assert_close(scale(256)(x + 1), torch.compile(reference, fullgraph=True)(x))
    """
    build = on_gpu(bench, tmp_path, body)
    assert (outcome(build), build.error) == (("pass", 0), None)


def test_a_tuner_gives_real_times_and_leaves_the_users_table_alone(bench, tmp_path):
    table, results = tmp_path / "best.txt", tmp_path / "results.csv"
    table.write_text("tuned")
    results.write_text("earlier")
    body = f"""
        results = open({str(results)!r}, "w")
        print("latency", file=results)
        configs = [{{"factor": 2.0000001}}, {{"factor": 2.0}}]
        kernel = tilelang.autotune(configs=configs, ref_prog=lambda value: value * 2)(scale)(256)
        assert kernel.latency > 0 and kernel.ref_latency > 0
        open({str(table)!r}, "w").write(str(kernel.config))
        print(kernel.latency, file=results, flush=True)
        torch.testing.assert_close(torch.compile(lambda value: value + value)(x), kernel(x))
    """
    # torch.compile counts as the script's own time, and a busy machine makes it slow.
    build = on_gpu(bench, tmp_path, body, limits={"time_limit": None})
    assert not build.stopped and not build.kernels[0].check.left_out
    assert (outcome(build), build.error, table.read_text()) == (("pass", 0), None, "tuned")
    assert results.read_text() == "earlier"
    assert (build.kernels[0].pick.basis, build.kernels[0].timing.other_configs) == ("fastest", 0)


def test_a_reference_gets_poisoned_outputs(bench, tmp_path):
    build = on_gpu(bench, tmp_path, "split(256, 128)(x.abs())", reference="x, torch.zeros_like(x).int()")
    assert outcome(build) == ("fail", 1) and build.kernels[0].check.mismatches == 128
