import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktui.analysis.correctness.number_formats import find_format
from ktui.workbench.correctness.tolerance import model_tolerance


@given(st.floats(-1e6, 1e6))
def test_rounding_agrees_with_numpy(value):
    with np.errstate(over="ignore"):
        for name, dtype in (("fp16", np.float16), ("fp32", np.float32)):
            assert find_format(name).round(np.array([value]))[0] == dtype(value)


@pytest.mark.parametrize(
    ("name", "epsilon"),
    [
        ("fp8", 2**-3),
        ("e5m2", 2**-2),
        ("Float16", 2**-10),
        ("bf16", 2**-7),
        ("tf32", 2**-10),
        ("fp32", 2**-23),
    ],
)
def test_epsilon(ktui, name, epsilon):
    assert ktui("tolerance", "--dtype", name, "--accum", "fp32", "-k", 4, "--json").json["epsilon"] == epsilon


@pytest.mark.parametrize(("dtype", "accum"), [("fp16", "fp32"), ("fp16", "fp16"), ("fp32", "fp32")])
@pytest.mark.parametrize("length", [1, 300])
def test_the_budget_holds_without_being_idle(dtype, accum, length):
    report = model_tolerance(dtype, accum, length)
    assert report.absolute_budget / 10 < report.measured.worst < report.absolute_budget


def test_only_a_narrow_accumulator_makes_the_relative_error_grow():
    def growth(accum):
        short, long = (model_tolerance("fp16", accum, length) for length in (32, 512))
        return (long.measured.median / long.scale) / (short.measured.median / short.scale)

    assert growth("fp16") > 2.5
    assert growth("fp32") < 1.2


@pytest.mark.parametrize(
    "args", [("--dtype", "int8", "-k", 4), ("--dtype", "fp16", "-k", 0), ("--dtype", "fp16", "-k", 10**12)]
)
def test_bad_usage(ktui, args):
    outcome = ktui("tolerance", *args)
    assert outcome.status == 2
    assert "int8" in outcome.stderr or "length" in outcome.stderr
