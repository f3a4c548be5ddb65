"""Subclasses of `Swarm`, and callbacks that return work instead of doing it."""

import copy

import pytest

from fsm_actors import Chart, Machine, UsageError
from fsm_actors.errors import FsmWarning
from fsm_actors.swarm import Swarm, vectorized


class Flock(Swarm):
    pass


def test_a_subclass_outlasts_a_copy_and_a_restore():
    flock = Flock(Chart("bird", {"n": 0}), 3)
    flock.names = ["a"]
    for twin in (copy.copy(flock), copy.deepcopy(flock)):
        assert type(twin) is Flock and twin.names == ["a"] and twin.names is not flock.names
    with pytest.warns(FsmWarning, match="leaves this one as it is"):
        assert type(flock.restore(flock.chart, flock.snapshot())) is Flock


@pytest.mark.parametrize("make", [Machine, lambda chart: Swarm(chart, 3)])
@pytest.mark.parametrize("word", ["when", "do"])
def test_a_returned_coroutine_is_an_error(make, word):
    async def later():
        pass

    with pytest.raises(UsageError, match="returned the coroutine"):
        make(Chart("bird").on("go", **{word: vectorized(lambda me: later())})).send("go")
