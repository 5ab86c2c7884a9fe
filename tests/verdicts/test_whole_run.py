"""Nothing is green beside a failure, a launch that was left out, or a kernel that cannot launch."""

import pytest

from ktui.model.kernel import Build, Check, Failure, Kernel, Resources
from ktui.model.location import Location
from ktui.model.script import Script
from ktui.workbench.kernel.building import build_script
from ktui.workbench.kernel.summary import verdict_line
from ktui.workbench.kernel.verdict import exit_status
from ktui.workbench.share.parts import build_part
from ktui.workbench.share.records import read_record
from tests.support import needs
from tests.support.scripts import SCALE, write_script
from tests.verdicts.support import KERNELS, dedented, outcome, run

CHECKED = "assert torch.equal(scale(256)(x), x * 2)"
COPY = """
@tilelang.jit(out_idx=[-1])
def copy(rows=1, columns=256, threads=64, scope="shared.dyn", dtype="float32"):
    height = T.dynamic("height") if rows is None else rows

    @T.prim_func
    def main(x: T.Tensor((height, columns), dtype), y: T.Tensor((height, columns), dtype)):
        with T.Kernel(1, height, threads=threads) as (_, row):
            tile = T.alloc_shared((columns,), dtype, scope=scope)
            T.copy(x[row, :], tile)
            for i in T.Parallel(columns):
                y[row, i] = tile[columns - 1 - i]

    return main

"""


def said(kernel):
    return "".join(text for text, _ in verdict_line(kernel))


@pytest.mark.parametrize("ending", ["raise KeyError(1)", "sys.exit(2)", "assert x.sum() > 1e9"])
def test_a_script_that_fails_later_leaves_nothing_green(bench, tmp_path, ending):
    build = run(bench, tmp_path, CHECKED, ending)
    assert outcome(build) == ("partial", 1) and "the script failed at line" in said(build.kernels[0])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("copy(columns=2**16)", "256 KiB of shared memory; sm_90a has 227 KiB"),
        ("copy(columns=4096, threads=2048)", "2,048 threads"),
        ("copy(70000, 64)", "70,000 blocks in y"),
        ("copy(None, 64)(torch.ones(70000, 64).cuda())", "70,000 blocks in y"),
    ],
)
def test_a_kernel_that_cannot_launch_fails_a_run_and_a_compile(bench, tmp_path, call, cause):
    ran = run(bench, tmp_path, CHECKED, call, head=KERNELS + COPY)
    assert outcome(ran) == ("partial", "error", 1) and cause in ran.kernels[1].error.message
    assert exit_status(build_script(bench, ran.script, binaries=False, passes=False)) == 1


def test_a_kernel_that_only_the_devices_compiler_refuses_is_never_shown_green(bench, tmp_path):
    needs.tool("nvcc")
    body = """
        row = torch.randn(1, 2**14).cuda()
        assert torch.equal(copy(1, 2**14, scope="shared")(row), row.flip(1))
    """
    script, seen = write_script(tmp_path, body, KERNELS + COPY, target="sm_80", device="cpu"), set()
    build = build_script(
        bench, script, run=True, on_update=lambda now: seen.update(k.check.status for k in now.kernels)
    )
    assert outcome(build) == ("error", 1) and "too much shared data" in build.kernels[0].error.message
    assert "pass" not in seen


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("torch.ones(4, 512).bfloat16().cuda()[:, :256]", "x strides[0] expected 256, but got 512"),
        ("torch.ones(4, 256).cuda()", "x dtype expected bfloat16, but got float32"),
        ("torch.ones(4, 128).bfloat16().cuda()", "x shape[1] expected 256, but got 128"),
        ("torch.ones(1024).bfloat16().cuda()", "x ndim expected 2, but got 1"),
    ],
)
@pytest.mark.parametrize("device", ["cpu", pytest.param("0", marks=pytest.mark.gpu)])
def test_arguments_are_refused_as_on_a_device(bench, tmp_path, device, argument, message):
    build = run(bench, tmp_path, f"copy(4, dtype='bfloat16')({argument})", head=KERNELS + COPY, device=device)
    assert outcome(build) == ("error", 1)
    assert (message if device == "cpu" else message.split()[1].partition("[")[0]) in build.kernels[
        0
    ].error.message


def test_a_launch_that_is_too_large_makes_the_others_partial(bench, tmp_path):
    body = """
        for rows in (4, 2**15):
            values = torch.randn(rows, 2048, device="cuda")
            torch.testing.assert_close(copy(None, 2048)(values), values.flip(1))
    """
    build = run(bench, tmp_path, body, CHECKED, head=KERNELS + COPY)
    assert outcome(build) == ("partial", "pass", 3)
    assert "was skipped" in said(build.kernels[0]) and "tensors are too large" in said(build.kernels[0])


def test_a_kernel_with_only_large_tensors_says_so_itself(bench, tmp_path):
    build = run(bench, tmp_path, "scale(2**26)(torch.randn(2**26, device='cuda'))")
    assert exit_status(build) == 3 and build.kernels[0].not_run.startswith("Its tensors are too large")


@pytest.mark.parametrize("loop", ["scale(256)(x)", "try: scale(256)(x)\n    except: break"])
def test_a_run_that_a_limit_stopped_is_not_complete(bench, tmp_path, loop):
    build = run(bench, tmp_path, CHECKED, f"while True:\n    {loop}", limits={"launch_limit": 5})
    assert outcome(build) == ("partial", 3) and "limit of 5 launches" in build.stopped


TIMED = "time = tilelang.profiler.do_bench(lambda: scale(256)(x))\nprint(time)"
TABLE = """rows = [dict(rate=round(1e3 / time, 1), error=(scale(256)(x) - x * {}).abs().max().item())]
bad = sum(row["error"] > 1e-3 for row in rows)"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("assert torch.equal(scale(256)(x), x * 3)", ("fail", 1)),
        (f"assert time < 1\n{CHECKED}", ("pass", 0)),
        (f"{CHECKED}\nint(1 / time)", ("partial", 3)),
        (f"{CHECKED}\nint('one')", ("partial", 1)),
        (f"from time import time\nstart = time()\n{CHECKED}\nassert time() - start < 1e-9", ("pass", 0)),
        (f"from time import time as t\nassert t.__module__ == t.__name__ == 'time'\n{CHECKED}", ("pass", 0)),
        (f"{CHECKED}\nprint(f'{{time}} {{x.shape[1]}}')", ("partial", 1)),
        (f"{TABLE.format(2.01)}\nsys.exit(1 if bad else 0)", ("fail", 1)),
        (f"{TABLE.format(2.000001)}\nsys.exit(1 if bad else 0)", ("pass", 0)),
        (f"{TABLE.format(2.000001)}\nok = not bad and time < 5\nassert ok", ("unchecked", 3)),
        (f"{TABLE.format(3)}\nif rows[0]['error'] > 1e-3:\n    raise ValueError(rows)", ("fail", 1)),
        (
            """
            def both():
                return tilelang.profiler.do_bench(lambda: None), torch.equal(scale(256)(x), x * 3)
            time, close = both()
            assert close
            """,
            ("fail", 1),
        ),
    ],
)
def test_a_stubbed_time_excuses_only_what_rests_on_it(bench, tmp_path, body, expected):
    assert outcome(run(bench, tmp_path, TIMED, body)) == expected


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("assert (out - x).abs().max().item() < 1e-9\nassert out.sum().item() == 3", 0),
        ("[1, 2][int(out.sum().item()) + 5]", 0),
        ("out.sum().item()\nassert x.shape == (1,)", 1),
        ("out.sum().item()\nout.view(7)", 1),
    ],
)
def test_a_stubbed_output_excuses_only_what_rests_on_it(bench, tmp_path, body, status):
    script = write_script(tmp_path, f"out = scale(256)(x)\n{body}", KERNELS)
    assert exit_status(build_script(bench, script, binaries=False, passes=False)) == status


@pytest.mark.parametrize(
    "launch",
    [
        "y, sign = split(256, 128)(x.abs())",
        "sign = torch.empty_like(x)\nshift(128, 0.0)(x[:128] * 0, sign[:128])",
    ],
)
def test_an_element_that_is_never_written_is_no_lucky_zero(bench, tmp_path, launch):
    build = run(bench, tmp_path, launch, "assert (sign == 0).all()")
    assert outcome(build) == ("fail", 1) and build.kernels[0].check.mismatches == 128


@pytest.mark.parametrize(
    ("dtype", "value", "reference", "status"),
    [
        ("float16", "0", "torch.softmax(a.float(), 0) / 8", "fail"),
        ("float16", "T.exp(a[i]) / 1000", "a.float().exp() / 1000", "pass"),
        ("int32", "a[i] * b[i]", "a + b", "fail"),
        ("int32", "a[i]", "a.abs()", "fail"),
        ("int32", "a[b[i]]", "a[b.long()]", "pass"),
    ],
)
def test_generated_inputs_and_a_chosen_tolerance_tell_kernels_apart(
    bench, tmp_path, dtype, value, reference, status
):
    body = f"""
        @tilelang.jit(out_idx=[-1])
        def apply(n, dtype="{dtype}"):
            @T.prim_func
            def main(a: T.Tensor((n,), dtype), b: T.Tensor((n,), dtype), c: T.Tensor((n,), dtype)):
                with T.Kernel(1, threads=64):
                    for i in T.Parallel(n):
                        c[i] = {value}
            return main
    """
    assert outcome(run(bench, tmp_path, body, call="apply(512)", reference=reference))[0] == status


def test_a_reference_for_one_output_of_two_is_partial(bench, tmp_path):
    assert outcome(run(bench, tmp_path, "split(256)(x)", reference="x.abs()")) == ("partial", 0)


def test_a_script_ends_as_under_python(bench, tmp_path):
    body = """
        import atexit, threading, time
        atexit.register(print, "at exit")
        threading.Thread(target=lambda: (time.sleep(0.2), print("thread"))).start()
    """
    assert run(bench, tmp_path, body, CHECKED).output.split("\n")[:2] == ["thread", "at exit"]


@pytest.mark.parametrize(
    ("fields", "resources"), [({"error": Failure("KeyError")}, {}), ({}, {"memory_bytes": {"shared": 2**20}})]
)
def test_a_saved_build_is_held_to_the_same_rule(fields, resources):
    kernel = Kernel(0, "k", "sm_90a", check=Check("pass"), resources=Resources(**resources))
    saved = build_part(Build(Script(Location("k.py")), "ran", (kernel,), **fields))
    opened = read_record(saved, Location("k.ktui"))
    assert (opened.kernels[0].check.status, opened.failed) == ("partial", True)


def test_the_command_prints_each_outputs_status_and_exits_3_for_a_skipped_launch(warm_ktui, tmp_path):
    body = "torch.testing.assert_close(split(256)(x)[0], x.abs())\nscale(2**26)(torch.empty(2**26).cuda())"
    done = warm_ktui("run", write_script(tmp_path, body, KERNELS).location.path, "--device", "cpu", "--json")
    check = done.json["kernels"][0]["check"]
    assert (done.status, check["status"]) == (3, "partial")
    assert check["outputs"] == [{"name": "y", "status": "pass"}, {"name": "sign", "status": "unchecked"}]


@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        ("assert record['error'] < 1e-3", ("pass", 0), ("fail", 1)),
        ("if record['error'] > 1e-3:\n    raise SystemExit('wrong')", ("pass", 0), ("fail", 1)),
        ("assert all(row[0] for row in rows)", ("pass", 0), ("fail", 1)),
        ("assert record['ms'] < 5", ("unchecked", 0), ("unchecked", 0)),
    ],
)
def test_a_check_counts_though_its_value_is_kept_beside_a_stubbed_time(bench, tmp_path, check, right, wrong):
    body = """
        out, ms = scale(256, {})(x), tilelang.profiler.do_bench(lambda: None)
        record = dict(error=(out - x * 2).abs().max().item(), ms=ms)
        rows = [(torch.allclose(out, x * 2), ms)]
    """
    assert [outcome(run(bench, tmp_path, body.format(factor), check)) for factor in (2.0, 2.5)] == [
        right,
        wrong,
    ]


@pytest.mark.parametrize(
    "ending",
    [
        "print(tilelang.profiler.do_bench(lambda: None), {}['typo'])",
        "raise OSError('it could not be opened')",
    ],
)
def test_a_scripts_own_error_is_not_laid_to_a_stub_or_to_the_confinement(bench, tmp_path, ending):
    assert outcome(run(bench, tmp_path, "assert torch.equal(scale(256)(x), x * 2)", ending)) == ("partial", 1)


def test_the_preview_ignores_how_a_tile_is_spread_over_threads(bench, tmp_path):
    body = """
        @T.prim_func
        def double(a: T.Tensor((32, 8), "float32"), b: T.Tensor((32, 8), "float32")):
            with T.Kernel(1, threads=32):
                rows = T.alloc_fragment((32, 8), "float32")
                T.annotate_layout({rows: T.Fragment((32, 8), lambda i, j: (i, j))})
                T.copy(a, rows)
                for i, j in T.Parallel(32, 8):
                    b[i, j] = rows[i, j] * 2
        assert torch.equal(tilelang.compile(double, out_idx=[1])(x.view(32, 8)), x.view(32, 8) * 2)
    """
    assert outcome(run(bench, tmp_path, body)) == ("pass", 0)


def test_the_preview_stops_at_a_graphs_replay_and_fails_no_right_kernel(bench, tmp_path):
    body = """
        held, graph = torch.zeros_like(x), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = scale(256)(held)
        held.copy_(x)
        graph.replay()
        assert torch.equal(out, x * 2)
    """
    assert outcome(run(bench, tmp_path, body)) == ("unchecked", 3)


def test_a_gradient_of_a_reference_that_is_too_large_is_skipped_and_fails_nothing(bench, tmp_path):
    body = """
        leaf = x.clone().requires_grad_()
        (leaf * torch.ones(2**18, 1, device="cuda")).sum().backward()
        torch.testing.assert_close(scale(256)(x), leaf.grad)
    """
    build = run(bench, tmp_path, body)
    assert outcome(build) == ("unchecked", 0) and "was skipped" in build.kernels[0].check.reason


DYNAMIC = SCALE.replace("    @T.prim_func", '    n = T.dynamic("n")\n\n    @T.prim_func')


@pytest.mark.parametrize(
    ("body", "options", "expected"),
    [
        ("k = scale(0); k(x); k(x[:100])", {"reference": "x * 2"}, ("pass", 0)),
        ("k = scale(0); [k(x[: 8 * n]) for n in range(1, 10)]", {"reference": "x * 2"}, ("partial", 0)),
        ("k = scale(0); k(x * 0)", {"reference": "x * 3"}, ("partial", 0)),
        ("k, z = scale(0), x * 0; k(z); k(z.data.copy_(x))", {"reference": "x * 3"}, ("fail", 1)),
        ("", {"call": "scale(0)", "reference": "x * 2"}, ("unchecked", 3)),
        ("out = scale(0)(x)", {"reference": "out.cpu().numpy()"}, ("unchecked", 0)),
    ],
)
def test_a_reference_vouches_only_for_what_it_saw(bench, tmp_path, body, options, expected):
    assert (
        outcome(build_script(bench, write_script(tmp_path, body, DYNAMIC, **options), run=True)) == expected
    )


def test_a_large_error_that_is_only_printed_for_another_size_keeps_a_kernel_from_green(bench, tmp_path):
    body = """
        k = scale(0)
        assert torch.equal(k(x), x * 2)
        print((k(x) - x).square().mean().item())
        print((k(x[:100]) - x[:100] * {}).abs().max())
    """
    assert outcome(run(bench, tmp_path, body.format(2), head=DYNAMIC)) == ("pass", 0)
    build = run(bench, tmp_path, body.format(3), head=DYNAMIC)
    assert outcome(build) == ("partial", 0) and "finds an error of" in said(build.kernels[0])


def test_a_tensor_that_is_left_on_the_host_is_refused(bench, tmp_path):
    body = """
        host = torch.randn(256) * 2
        layer = torch.nn.LayerNorm(256).cuda()
        for moved in (host.cuda(), host.clone().to(x), layer.weight.detach(), x.new_ones(256)):
            assert moved.is_cuda and torch.equal(scale(256)(moved), moved * 2)
        assert not host.is_cuda
        scale(256)(host)
    """
    build = run(bench, tmp_path, body)
    assert outcome(build) == ("error", 1) and "input x is not on the device" in build.kernels[0].error.message
    assert build.kernels[0].error.line == KERNELS.count("\n") + 6


def test_torchs_own_settings_for_a_device_hold_with_none(bench, tmp_path):
    body = """
        from torch.nn.attention import SDPBackend, sdpa_kernel
        q = torch.randn(1, 1, 16, 16, device=torch.accelerator.current_accelerator())
        with torch.autocast("cuda", dtype=torch.bfloat16), sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
            assert F.scaled_dot_product_attention(q, q, q).dtype == (q @ q).dtype == torch.bfloat16
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            out = scale(256)(q.view(-1))
        assert out.type() == "torch.cuda.FloatTensor" and torch.equal(out, q.view(-1) * 2)
        times = [event.device_time for event in profile.events() if "scale" in event.name]
        print(sum(times) / len(times))
    """
    build = run(bench, tmp_path, body)
    assert outcome(build) == ("partial", 3) and "ZeroDivisionError" in build.stopped


@pytest.mark.parametrize(("changed", "expected"), [("0, 0", ("unchecked", 3)), (":32", ("fail", 1))])
def test_the_cpu_does_not_judge_a_products_last_digit(bench, tmp_path, changed, expected):
    body = f"""
        @tilelang.jit(out_idx=[-1])
        def square():
            @T.prim_func
            def main(a: T.Tensor((64, 64), "float16"), c: T.Tensor((64, 64), "float16")):
                with T.Kernel(1, threads=128):
                    tile, sums = T.alloc_shared((64, 64), "float16"), T.alloc_fragment((64, 64), "float32")
                    T.copy(a, tile)
                    T.gemm(tile, tile, sums, clear_accum=True)
                    T.copy(sums, c)
            return main
        a = torch.randint(1, 4, (64, 64)).half().cuda()
        ref = a @ a
        ref.view(torch.int16)[{changed}] += 1
        assert torch.allclose(square()(a), ref, rtol=0, atol=1e-2)
    """
    assert outcome(run(bench, tmp_path, body)) == expected


@pytest.mark.parametrize("call", ["export_library('scale.so')", "adapter.get_exportable_executable()"])
def test_asking_for_what_only_a_device_builds_stops_the_script_and_fails_nothing(bench, tmp_path, call):
    build = run(bench, tmp_path, CHECKED, f"scale(256).{call}")
    assert (outcome(build), build.error) == (("partial", 3), None) and "only for a device" in build.stopped


def test_a_kernel_with_no_device_gives_its_source_and_its_ptx(bench, tmp_path):
    needs.tool("nvcc")
    body = """
        kernel = scale(256)
        assert kernel.adapter.get_kernel_source() == kernel.artifact.kernel_source == kernel.kernel_source
        kernel.show_ptx()
        torch.testing.assert_close(kernel.adapter(x), x * 2)
    """
    build = run(bench, tmp_path, body)
    assert (outcome(build), build.error) == (("pass", 0), None) and "st.global" in build.output


EMPTY_GRIDS = """
    def fill(is_guarded):
        n = T.dynamic("n")

        @T.macro
        def body(y):
            with T.Kernel(n, threads=1) as block:
                y[block] = 1.0

        @T.prim_func
        def main(y: T.Tensor((n,), "float32")):
            if not is_guarded:
                body(y)
            elif n > 0:
                body(y)

        return tilelang.compile(main)
"""


@pytest.mark.parametrize("is_guarded", [False, True])
def test_a_grid_of_no_blocks_is_refused_unless_the_host_code_skips_it(bench, tmp_path, is_guarded):
    body = f"""
        kernel = fill({is_guarded})
        for y in (x, x[:0]):
            kernel(y)
            torch.testing.assert_close(y, torch.ones_like(y))
    """
    build = run(bench, tmp_path, EMPTY_GRIDS, body)
    assert outcome(build) == (("pass", 0) if is_guarded else ("error", 1))
    assert is_guarded or "is 0 × 1 × 1" in build.kernels[0].error.message


def test_a_grid_that_is_empty_by_a_stubbed_count_fails_nothing(bench, tmp_path):
    body = "fill(False)(torch.zeros(int(scale(256)(x).abs().max()), device='cuda'))"
    build = build_script(bench, write_script(tmp_path, dedented(EMPTY_GRIDS) + body, KERNELS), binaries=False)
    assert len(build.kernels) == 2 and not build.failed
