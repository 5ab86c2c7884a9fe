"""Integers that may be indices, made up for other shapes."""

from types import SimpleNamespace

import pytest
import torch

from ktui.worker.run.adapter.outline import HostParameter
from ktui.worker.run.correctness.inputs import inputs_for


def made(values, shape, sizes):
    kernel = SimpleNamespace(passed_parameters=[HostParameter("index", "int32", tuple(shape))])
    return inputs_for(kernel, [torch.as_tensor(values, dtype=torch.int32)], sizes)[0].tolist()


def test_indices_stay_within_the_size_that_shrank_and_keep_their_mark():
    found = made([-1, 255, 255, 7] * 64, [40], {256: 40})
    assert set(found) == {-1, 39, 1}


def test_a_permutation_and_a_top_k_stay_distinct():
    assert sorted(made(torch.randperm(64), [96], {64: 96})) == list(range(96))
    rows = made(torch.rand(64, 128).topk(8).indices, [32, 8], {64: 32, 128: 32})
    assert all(len(set(row)) == 8 and max(row) < 32 for row in rows)


def test_offsets_end_at_the_new_size():
    assert made([0, 64, 256], [3], {256: 72}) == [0, 18, 72]


def test_data_and_what_needs_no_change_keep_their_values():
    assert set(made([-900, 5, 70_000] * 32, [40], {96: 40})) == {-900, 5, 70_000}
    assert made([3, 1, 2], [3], {}) == [3, 1, 2]


def test_no_value_comes_twice_while_there_are_others():
    assert len(set(made(range(-500, 500), [900], {1000: 900}))) == 900


def test_counts_that_add_up_to_a_size_are_refused():
    with pytest.raises(ValueError, match="adds up to a size"):
        made([64, 192], [2], {256: 72})
