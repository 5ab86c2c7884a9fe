"""With no device, a right script does not fail for what the stand-in lacks."""

import pytest

from tests.verdicts.support import outcome, run

CHECKED = "torch.testing.assert_close(scale(256)(x), x * 2)"


def test_streams_random_states_and_settings_of_the_device_are_answered(bench, tmp_path):
    body = """
        torch.cuda.set_per_process_memory_fraction(0.5)
        torch.cuda.profiler.start()
        span = torch.cuda.nvtx.range_start("scale")
        side, main = torch.cuda.Stream(), torch.cuda.default_stream()
        assert main == torch.cuda.current_stream() == torch.accelerator.current_stream() != side
        assert isinstance(main, torch.cuda.Stream) and torch._C._cuda_getCurrentRawStream(0) == 0

        state = torch.cuda.get_rng_state()
        noise = torch.randn(256, device=side.device)
        with torch.random.fork_rng():
            assert not torch.equal(torch.randn(256, device="cuda"), noise)
        torch.cuda.set_rng_state(state)

        with torch.cuda.stream(side), torch.cuda.device_of(noise):
            assert torch.cuda.current_stream() == side
            out = torch.cuda.make_graphed_callables(scale(256), (noise,))(noise)
        torch.Event(device="cuda").record(torch.Stream(device="cuda", priority=side.priority_range()[1]))
        assert torch.cuda.current_stream() == main and torch.cuda.get_device_properties(0).uuid
        out.record_stream(main)
        done = side.record_event()
        main.wait_event(done)
        assert done.query()
        torch.cuda.nvtx.range_end(span)
        torch.cuda.profiler.stop()
        torch.testing.assert_close(out, torch.randn(256, device="cuda") * 2)
    """
    build = run(bench, tmp_path, body)
    assert (build.error, outcome(build)) == (None, ("pass", 0))


def test_a_product_of_narrow_floats_is_rounded_once(bench, tmp_path):
    body = """
        factors = torch.tensor([3, 8, 5, 2, 7, 6, 4, 6], device="cuda", dtype=torch.bfloat16)
        assert (torch.prod(factors).item(), factors.prod(dtype=torch.float32).item()) == (241_664, 241_920)
        torch.testing.assert_close(scale(256)(x), x * 2)
    """
    assert outcome(run(bench, tmp_path, body)) == ("pass", 0)


def test_a_seed_or_a_generator_of_the_device_gives_the_same_numbers_again(bench, tmp_path):
    body = """
        def drawn(seed):
            seed(7)
            return torch.randn(256, device="cuda")

        for seed in (torch.cuda.manual_seed, torch.cuda.manual_seed_all):
            torch.testing.assert_close(scale(256)(drawn(seed)), drawn(seed) * 2)
        generator = torch.Generator(device="cuda").manual_seed(7)
        assert isinstance(generator, torch.Generator)
        noise = torch.randn(256, generator=generator, device=generator.device)
        torch.testing.assert_close(scale(256)(noise), noise * 2)
    """
    assert outcome(run(bench, tmp_path, body)) == ("pass", 0)


def test_figures_of_the_devices_memory_are_stubbed(bench, tmp_path):
    body = """
        peak = torch.cuda.max_memory_allocated()
        print(peak / torch.cuda.memory_stats()["allocated_bytes.all.peak"], torch.cuda.memory_summary())
        assert peak > 0
    """
    build = run(bench, tmp_path, CHECKED, body)
    assert not build.failed and build.kernels[0].check.status in ("pass", "partial")


@pytest.mark.parametrize(("place", "status"), [("cuda", 3), ("cpu", 1)])
def test_an_operation_that_the_cpu_lacks_fails_only_a_tensor_of_the_host(bench, tmp_path, place, status):
    build = run(bench, tmp_path, CHECKED, f"torch.histc(torch.arange(8, device='{place}'))")
    assert outcome(build) == ("partial", status)


@pytest.mark.parametrize(("backend", "expected"), [("cython", ("pass", 0)), ("tvm_ffi", ("error", 1))])
def test_a_launch_takes_the_keywords_of_its_execution_backend(bench, tmp_path, backend, expected):
    body = f"""
        kernel = tilelang.compile(scale.get_tir(256), [-1], "{backend}")
        torch.testing.assert_close(kernel(x, stream=torch.cuda.current_stream().cuda_stream), x * 2)
    """
    assert outcome(run(bench, tmp_path, body)) == expected


def test_a_kernel_whose_source_a_callback_rewrites_is_partial(bench, tmp_path):
    body = "tilelang.register_cuda_postproc(lambda code, target: code.replace(' * ', ' + '))"
    build = run(bench, tmp_path, body, CHECKED)
    assert outcome(build) == ("partial", 0) and "postproc" in build.kernels[0].check.left_out[0]
