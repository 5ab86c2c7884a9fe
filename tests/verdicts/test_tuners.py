"""The script's own autotuner, and ktui's sweeps."""

import pytest

from ktui.workbench.kernel.building import build_script
from ktui.workbench.tuning.options import SweepOptions
from ktui.workbench.tuning.records import sweep_failed
from ktui.workbench.tuning.sweep import run_sweep
from tests.support import needs
from tests.support.scripts import write_script
from tests.verdicts.support import KERNELS, dedented, outcome, run

FAST_MATH = {"tl.enable_fast_math": True}
# A negative block fails while it is traced, and 2,048 threads cannot launch.
TUNABLE = """
def tunable(n, block=64, threads=64, factor=2.0):
    assert block > 0

    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
        with T.Kernel(n // block, threads=threads) as tile:
            for i in T.Parallel(block):
                y[tile * block + i] = x[tile * block + i] * factor

    return main


def tuned(configs, **settings):
    return tilelang.autotune(configs=configs, **settings)(tilelang.jit(out_idx=[-1])(tunable))(256)

"""


def run_tuned(bench, folder, body):
    return run(bench, folder, body, head=KERNELS + TUNABLE)


def sweep(bench, folder, body, axes=None, head=KERNELS + TUNABLE):
    needs.tool("g++")
    script = write_script(folder, dedented(body), head, device="cpu")
    return run_sweep(bench, script, SweepOptions(axes or {}))


def statuses(found):
    return [trial.status for trial in found.trials]


@pytest.mark.parametrize(("offset", "expected"), [(0.1, ("pass", 0)), (0.3, ("fail", 1))])
def test_the_tuners_own_check_and_inputs_are_used(bench, tmp_path, offset, expected):
    body = f"""
        def within(ours, theirs):
            assert (ours[0] - theirs[0]).abs().max() < 0.2

        def reference(value):
            assert torch.equal(value, x)
            return value * 2 + {offset}

        with tilelang.autotuner.set_autotune_inputs(x):
            tuned([{{"block": 64}}], ref_prog=reference, manual_check_prog=within)
    """
    assert outcome(run_tuned(bench, tmp_path, body)) == expected


@pytest.mark.parametrize("is_supplied", [True, False])
def test_the_tuner_needs_to_be_given_a_kernels_scalars(bench, tmp_path, is_supplied):
    body = f"""
        @tilelang.autotune(configs=[{{"threads": 32}}, {{"threads": 64}}])
        @tilelang.jit(out_idx=[-1])
        def times(threads=32):
            @T.prim_func
            def main(x: T.Tensor((256,), "float32"), factor: T.float32, y: T.Tensor((256,), "float32")):
                with T.Kernel(1, threads=threads):
                    for i in T.Parallel(256):
                        y[i] = x[i] * factor

            return main

        with tilelang.autotuner.set_autotune_inputs(x, 2.0) if {is_supplied} else torch.no_grad():
            torch.testing.assert_close(times()(x, 2.0), x * 2)
    """
    build = run(bench, tmp_path, body)
    assert outcome(build) == (("pass", 0) if is_supplied else ("unchecked", 1))
    assert is_supplied or "scalar factor" in build.error.message


def test_configs_that_do_not_build_or_fit_give_way_as_in_the_tuner(bench, tmp_path):
    configs = [{"block": -1}, {"threads": 2048}, {"block": 64}]
    build = run_tuned(bench, tmp_path, f"assert torch.equal(tuned({configs})(x), x * 2)")
    assert outcome(build) == ("pass", 0) and "passed over 2 configs" in build.notes[0]
    assert outcome(run_tuned(bench, tmp_path, f"tuned({configs[1:2] * 2})(x)")) == ("error", 1)


def test_a_config_that_the_tuner_would_drop_as_wrong_is_named(bench, tmp_path):
    body = "tuned([{{'factor': 3.0}}, {{'factor': {}}}], ref_prog=lambda value: value * 2)"
    build = run_tuned(bench, tmp_path, body.format(2.0))
    assert outcome(build) == ("partial", 0) and "factor=3.0" in build.kernels[0].check.left_out[0]
    assert outcome(run_tuned(bench, tmp_path, body.format(4.0))) == ("fail", 1)


def test_every_config_that_the_tuner_may_pick_is_checked(bench, tmp_path):
    body = """
        assert torch.equal(tuned([{"block": 64}, {"block": -1}, {"threads": 2048}, {"block": 32}])(x), x * 2)
        assert torch.equal(tuned([{"block": 128}, {"block": 96}])(x), x * 2)
        tuned([{"block": 16}, {"block": 96}], ref_prog=lambda value: value * 2)
        given = tilelang.autotune(configs=[{"block": 64}, {"block": 96}])(tilelang.jit(out_idx=[-1])(tunable))
        assert torch.equal(given(256, block=8)(x), x * 2)
    """
    right, wrong, dropped, given = run_tuned(bench, tmp_path, body).kernels
    assert (right.check.status, right.pick.candidates) == ("pass", 4)
    assert (wrong.check.status, wrong.check.mismatches) == ("fail", 64) and "block=96" in wrong.check.reason
    assert (dropped.check.status, dropped.check.left_out) == (
        "partial",
        ("with block=96, y fails the check",),
    )
    assert (given.check.status, given.pick) == ("pass", None)


VARIABLE_LENGTH = """
    @tilelang.autotune(configs=[{"block": 128}, {"block": 64}])
    @tilelang.jit
    def head_of(n, block=128):
        @T.prim_func
        def main(x: T.Tensor((n,), "float32"), length: T.Tensor((1,), "int32"), y: T.Tensor((n,), "float32")):
            with T.Kernel(n // block, threads=32) as tile:
                # Only the first config has blocks of this size.
                if tile < T.ceildiv(length[0], 128):
                    for i in T.Parallel(block):
                        if tile * block + i < length[0]:
                            y[tile * block + i] = x[tile * block + i]

        return main

    def launched(length):
        y = torch.zeros_like(x)
        head_of(256)(x, torch.tensor([length], dtype=torch.int32, device="cuda"), y)
        return length, y
"""


@pytest.mark.parametrize(
    ("launches", "actual"),
    [("map(launched, lengths)", "y"), ("[*map(launched, lengths)]", "y"), ("map(launched, lengths)", "-y")],
)
def test_a_config_that_is_wrong_only_on_a_late_launch_keeps_it_from_passing(
    bench, tmp_path, launches, actual
):
    body = f"""
        lengths = (1, 7, 32, 64, 100)
        for length, y in {launches}:
            expected = F.pad(x[:length], (0, 256 - length))
            torch.testing.assert_close({actual}, {actual.replace("y", "expected")})
    """
    (kernel,) = run(bench, tmp_path, VARIABLE_LENGTH, body).kernels
    assert kernel.check.status in ("fail", "partial")
    assert "config" in str(kernel.check.left_out) or "block=64" in str(kernel.check)


def test_a_call_is_tuned_anew_for_other_strides_and_a_check_may_follow_the_pick(bench, tmp_path):
    body = """
        @tilelang.autotune(configs=[{"factor": 2.0}])
        @tilelang.jit
        def strided(values, factor=1.0):
            n, step = T.const("n, step")
            values: T.StridedTensor((n,), (step,), "float32")
            out = T.empty((n,), "float32")
            with T.Kernel(1, threads=64):
                for i in T.Parallel(n):
                    out[i] = values[i] * factor
            return out

        for values in (x[:128], x[::2]):
            assert torch.equal(strided(values), values * 2)
        kernel = tuned([{"factor": 2.0}, {"factor": 3.0}])
        assert torch.equal(kernel(x), x * kernel.config["factor"])
    """
    assert outcome(run_tuned(bench, tmp_path, body)) == ("pass", "pass", "partial", 0)


@pytest.mark.parametrize(
    "tuner",
    [
        "tuned(CONFIGS)",
        "Tuner.from_kernel(lambda block: tunable(256, block), CONFIGS).set_compile_args(1).run().kernel",
    ],
)
def test_each_config_is_built_with_its_own_pass_settings(bench, tmp_path, tuner):
    body = f"""
        from tilelang.autotuner import AutoTuner as Tuner
        CONFIGS = [{{"block": 64, "pass_configs": {FAST_MATH}}}, {{"block": 64}}]
        assert {tuner}.pass_configs == {FAST_MATH}
    """
    script = write_script(tmp_path, dedented(body), KERNELS + TUNABLE)
    found = run_sweep(bench, script, SweepOptions({}, compile_only=True))
    assert build_script(bench, script, binaries=False).error is None
    assert len({trial.fingerprint for trial in found.trials}) == len(found.rows) == 2


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_the_compiler_that_the_script_names_builds_it(bench, tmp_path, compiler):
    needs.tool("nvcc")
    body = f"tilelang.compile(tunable(256), pass_configs={{'tl.cuda_compiler': '{compiler}'}})"
    (kernel,) = build_script(bench, write_script(tmp_path, body, KERNELS + TUNABLE), passes=False).kernels
    assert kernel.binary.compiler.split()[0].lower() == compiler


@pytest.mark.parametrize(
    ("second_check", "right"), [("assert torch.equal(sign, (x < 0).int())", "pass"), ("", "partial")]
)
def test_a_config_is_ok_only_if_every_output_agrees(bench, tmp_path, second_check, right):
    body = f"y, sign = split(256)(x)\ntorch.testing.assert_close(y, x.abs())\n{second_check}"
    found = sweep(bench, tmp_path, body, {"block": [64, 128]})
    assert (statuses(found), found.trials[0].check.status) == (["ok", "wrong"], right)
    assert "in sign" in found.trials[1].cause


def test_a_config_must_get_each_checked_launch_right(bench, tmp_path):
    head = KERNELS.replace("x[tile * 64 + i] * factor", "T.min(x[tile * 64 + i], factor) * 2")
    body = "for values in (x / 100, x):\n    assert torch.equal(scale(256, 9.0)(values), values * 2)"
    assert statuses(sweep(bench, tmp_path, body, {"factor": [9.0, 1.0]}, head)) == ["ok", "wrong"]


def test_a_config_is_held_to_the_scripts_bound_on_the_largest_error(bench, tmp_path):
    body = "error = (scale(256)(x) - x * 2).abs().max().item()\nassert error < 1e-6"
    assert statuses(sweep(bench, tmp_path, body, {"factor": [2.0, 2.0005]}, KERNELS)) == ["ok", "wrong"]


def test_first_configs_that_fail_do_not_end_a_sweep(bench, tmp_path):
    configs = [{"block": -1}, {"threads": 2048}, {"factor": 3.0}, {"block": 64}]
    found = sweep(bench, tmp_path, f"assert torch.equal(tuned({configs})(x), x * 2)")
    assert statuses(found) == ["compile-error", "too-large", "wrong", "ok"] and not sweep_failed(found)


def test_a_stored_trial_is_reused_only_for_the_same_generated_kernel(bench, tmp_path):
    switch = tmp_path / "switch"
    head = KERNELS + TUNABLE.replace(
        "* factor", f"* (factor if block == 64 else float(open({str(switch)!r}).read()))"
    )
    body = "assert torch.equal(tilelang.jit(out_idx=[-1])(tunable)(256)(x), x * 2)"
    results = []
    for factor in ("2", "3"):
        switch.write_text(factor)
        found = sweep(bench, tmp_path, body, {"block": [64, 128]}, head)
        results.append([(trial.status, trial.resumed) for trial in found.trials])
    assert results == [[("ok", False), ("ok", False)], [("ok", True), ("wrong", False)]]


def test_arguments_that_only_seed_the_tuner_give_way_to_its_config(bench, tmp_path):
    body = """
        jit = tilelang.jit(out_idx=[-1])(tunable)
        seeded = tilelang.autotune(configs=[{"block": 32}], do_not_specialize=["block"])(jit)(256, block=64)
        print(seeded.config)
        """
    script = write_script(tmp_path, dedented(body), KERNELS + TUNABLE)
    build = build_script(bench, script, binaries=False)
    assert (build.output.strip(), build.kernels[0].arguments["block"]) == ("{'block': 32}", 32)
