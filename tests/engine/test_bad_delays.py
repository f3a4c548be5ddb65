"""A delay that cannot be drawn, or is out of range, says why."""

import pytest

from fsm_actors import Chart, DataError, Machine
from fsm_actors.swarm import Swarm


@pytest.mark.parametrize("start", [Machine, lambda chart: Swarm(chart, 2)])
@pytest.mark.parametrize(
    ("delay", "error", "message"),
    [
        ("random.expovariate(zero)", ZeroDivisionError, "a rate other than 0"),
        ("random.lognormvariate(1200, 30)", OverflowError, "those of the logarithm"),
        ("zero - 4.5", DataError, "not -4.5"),
    ],
)
def test_the_error_names_the_cause(start, delay, error, message):
    chart = Chart("c", {"zero": 0.0})
    chart.state("a").after(delay, to="a")
    with pytest.raises(error, match=message):
        start(chart).tick(1)
