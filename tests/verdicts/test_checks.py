"""What counts as a check, and what it says of a right and of a wrong kernel."""

import pytest

from ktui.workbench.kernel.summary import verdict_line
from tests.verdicts.support import EXACT_WAYS, KERNELS, WAYS, outcome, run

RIGHT = "out, ref = scale(256)(x), x * 2"
WRONG = f"{RIGHT}\nref[:16] += 5"
NEXT_LINE = KERNELS.count("\n") + 1


def said(kernel):
    return "".join(text for text, _ in verdict_line(kernel))


@pytest.mark.parametrize("way", [*WAYS, *EXACT_WAYS])
def test_each_way_of_checking_passes_a_right_kernel_and_fails_a_wrong_one(bench, tmp_path, way):
    check = (WAYS | EXACT_WAYS)[way]
    assert outcome(run(bench, tmp_path, RIGHT, check)) == ("pass", 0)
    wrong = run(bench, tmp_path, WRONG, check)
    assert (outcome(wrong), wrong.error) == (("fail", 1), None)


@pytest.mark.parametrize(
    "body",
    [
        "print(torch.allclose(out, ref))",
        "print((out - ref).abs().max().item())\nassert x.sum().item() < 1e9",
        "assert not torch.allclose(out, torch.zeros_like(out))",
        "assert (out != x).any()",
        "assert (out - ref * 1.001).abs().max().item() > 0",
        "assert not out.isnan().any() and torch.isfinite(out - ref).all()",
        "assert out.isnan().sum().item() == 0",
        "assert math.isfinite((out - ref).abs().max().item())",
        "assert out.abs().max().item() < 100 and out.shape == ref.shape",
        "assert len(out.tolist()) == len(ref)",
        "assert (out * x).abs().max() < 100",
        "assert F.mse_loss(out, x.flip(0)) < 100",
        "close = torch.allclose(out, ref)\nclose = True\nassert close",
        "assert torch.allclose(out, ref + 1) or True",
        "strict = False\nif not torch.allclose(out, ref):\n    if strict:\n        raise AssertionError",
        "def check():\n    print(torch.equal(out, ref))\n    return True\nassert check()",
        "torch.testing.assert_close(out, scale(256)(x))",
        "assert (out - scale(256, 2.0001)(x)).abs().max() < 1e-2",
        "assert np.allclose(out.cpu().numpy(), scale(256)(x).cpu().numpy())",
        "assert out.tolist() == scale(256)(x).tolist()",
        "saved = torch.tensor(out.tolist()).cuda()\ntorch.testing.assert_close(scale(256)(x), saved)",
        "torch.testing.assert_close(out, out.clone())",
        "import copy\ntorch.testing.assert_close(scale(256)(x), copy.deepcopy(out))",
        "torch.testing.assert_close(scale(256)(x), torch.from_dlpack(out))",
        """
        import io
        torch.save(out, file := io.BytesIO())
        torch.testing.assert_close(scale(256)(x), torch.load(io.BytesIO(file.getvalue())))
        """,
        "values = out.cpu().numpy()\nnp.testing.assert_array_equal(values, values.copy())",
        "def measure():\n    return (out - ref).norm().item(), 256\n_, n = measure()\nassert n == 256",
        "errors = [(out - ref).norm().item()]\nassert errors and len(errors) > 0",
        "errors = {'y': (out - ref).norm().item()}\nassert 'y' in errors",
        "errors = (out - ref).abs().cpu().numpy()\nassert errors.shape == (256,)",
        "error = (out - ref).norm().item()\nassert error == error and error < math.inf",
        "assert (out == ref * 1.2).float().mean() < 0.9",
        "torch.testing.assert_close(ref + 0 * out, ref)",
        "assert torch.equal(out != out, ref != ref) and torch.equal(out == math.inf, ref == math.inf)",
        "out.copy_(ref)\ntorch.testing.assert_close(out, ref)",
        "torch.testing.assert_close(out * 0, ref / 1e4, rtol=0, atol=1e-2)",
    ],
)
def test_what_a_wrong_kernel_would_also_satisfy_is_no_check(bench, tmp_path, body):
    *statuses, status = outcome(run(bench, tmp_path, RIGHT, body))
    assert (set(statuses), status) == ({"unchecked"}, 0)


@pytest.mark.parametrize(
    "body",
    [
        "torch.testing.assert_close(out, ref)\nassert not torch.allclose(out, torch.zeros_like(out))",
        "if not torch.allclose(out, ref + 1e-4, 0, 1e-6):\n    torch.testing.assert_close(out, ref)",
        """
        try:
            torch.testing.assert_close(out, ref + 1e-3)
        except AssertionError:
            torch.testing.assert_close(out, ref + 1e-3, rtol=1e-2, atol=1e-2)
        """,
        "torch.testing.assert_close(out, ref)\ntorch.testing.assert_close(scale(256)(x), out)",
        "torch.testing.assert_close(scale(256)(out), out * 2)",
        "torch.testing.assert_close(out.view(16, 16).T.contiguous().double(), ref.view(16, 16).T.double())",
        "assert (scale(256)(torch.ones_like(x)) == 2).all()",
        "errors = [(out - ref).norm().item()]\nassert len([one for one in errors if one > 1e-3]) == 0",
        "assert torch.equal(torch.where(out.isfinite(), out, 0).nan_to_num(), ref)",
        "assert torch.equal(out.masked_fill(out.isnan(), 0), ref)",
        "assert torch.equal(out, ref) and out.is_cuda and out.cpu().device.type == 'cpu'",
        """
        import multiprocessing
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert torch.equal(out, ref) and pool.map(abs, [-1]) == [1]
        """,
        """
        import cloudpickle, subprocess
        def positive(number):
            assert number > 0
        load_and_call = [sys.executable, "-c", "import pickle, sys; pickle.load(sys.stdin.buffer)(1)"]
        subprocess.run(load_and_call, input=cloudpickle.dumps(positive), check=True)
        assert torch.equal(out, ref)
        """,
        "ref[0] += 1e-3\nassert (out == ref).float().mean() > 0.99",
    ],
)
def test_a_script_that_passes_is_not_failed(bench, tmp_path, body):
    assert outcome(run(bench, tmp_path, RIGHT, body)) == ("pass", 0)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("print(torch.allclose(out, ref))", f"line {NEXT_LINE + 2} is false, and nothing asserts it"),
        (
            "try:\n    assert torch.equal(out, ref)\nexcept AssertionError:\n    pass",
            "and the script went on",
        ),
    ],
)
def test_a_mismatch_that_the_script_ignores_is_named_and_keeps_other_passes_from_green(
    bench, tmp_path, body, reason
):
    alone = run(bench, tmp_path, WRONG, body)
    assert outcome(alone) == ("unchecked", 0) and reason in said(alone.kernels[0])
    beside = run(bench, tmp_path, WRONG, body, "assert torch.equal(scale(256)(x), x * 2)")
    assert outcome(beside) == ("partial", 0) and reason in said(beside.kernels[0])


def test_a_failure_that_unittest_catches_is_still_the_kernels(bench, tmp_path):
    body = """
        class Test(unittest.TestCase):
            def test_it(self):
                self.assertTrue(torch.equal(scale(256)(x), x * 3))
        unittest.main()
    """
    assert outcome(run(bench, tmp_path, body)) == ("fail", 1)


def test_a_librarys_own_helper_counts(bench, tmp_path):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "checking.py").write_text(
        "def assert_near(a, b):\n    error = (a - b).norm().item()\n    assert error < 1e-3\n"
    )
    body = f"sys.path.append({str(library)!r})\nimport checking\nchecking.assert_near(out, ref)"
    assert outcome(run(bench, tmp_path, RIGHT, body)) == ("pass", 0)
    assert outcome(run(bench, tmp_path, WRONG, body)) == ("fail", 1)


@pytest.mark.parametrize("second", ["x * math.nan", "x.double() * 2", "(x * 2)[None]"])
def test_a_pair_of_a_tuple_fails_as_torch_fails_it(bench, tmp_path, second):
    ours = "scale(256)(x * math.nan)" if "nan" in second else "scale(256)(x)"
    body = f"torch.testing.assert_close((split(256)(x), {ours}), ([x.abs(), (x < 0).int()], {second}))"
    assert outcome(run(bench, tmp_path, body)) == ("pass", "fail", 1)


def test_figures_use_the_helpers_own_default_tolerance(bench, tmp_path):
    body = "torch.testing.assert_allclose(out.half(), (ref * 1.0005).half())"
    check = run(bench, tmp_path, RIGHT, body).kernels[0].check
    assert (check.status, check.mismatches, check.rtol) == ("pass", 0, 1e-3)
