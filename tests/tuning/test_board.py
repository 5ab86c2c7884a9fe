"""How a sweep's trials move between hosts."""

from dataclasses import replace

import pytest

from ktui.model.errors import UnavailableError
from ktui.model.sweep_events import RunOrder
from ktui.model.task import Task
from ktui.model.tuning import Sweep
from ktui.workbench.tuning.board import Board
from tests.tuning.support import PLANTED, study, trial


@pytest.fixture
def board():
    trials = tuple(trial(None, "queued", n=n) for n in range(3))
    return Board(Sweep(study(PLANTED), trials[0], trials), ["a", "b"], Task(), lambda _: None)


def test_a_config_runs_on_the_host_that_built_it(board):
    for host in "ab":
        number = board.take_to_build(host, wait=False)
        board.offer(host, number, board.trials[number], RunOrder({}, f"{host}.so"))
    assert board.take_to_run("b", "b:0") == 1
    assert (board.order("b", 1).library, board.order("a", 1).library) == ("b.so", None)


def test_a_lost_hosts_trials_go_to_the_others(board):
    assert [board.take_to_build(host, wait=False) for host in "abb"] == [0, 1, 2]
    board.settle(1, replace(board.trials[1], status="ok"))
    board.drop("b", UnavailableError("The link dropped."))
    assert [board.take_to_build(host, wait=False) for host in "baa"] == [None, 2, None]
    assert board.sweep.notes == ("Went on without b: The link dropped.",)
    board.drop("a", UnavailableError("This one too."))
    with pytest.raises(UnavailableError, match="This one too"):
        board.wait()
