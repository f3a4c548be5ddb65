"""A month is no duration, and nothing that looks like one may pass for it."""

import warnings

import pytest

from fsm_actors import Chart, FsmError, FsmWarning, Machine


def waiting(duration):
    chart = Chart("plan")
    chart.state("running").after(duration, to=chart.state("due"))
    return Machine(chart)


@pytest.mark.parametrize("text", ["1M", "1 M", "0y 1M"])
def test_a_capital_m_is_a_minute_with_a_warning(text):
    with pytest.warns(FsmWarning, match="means minutes"):
        machine = waiting(text)
    machine.tick(60)
    assert machine.is_in("due")


@pytest.mark.parametrize("text", ["1m", "1 MIN", "5MS", "1H 30M", "1M 30S"])
def test_what_is_clearly_no_month_gives_no_warning(text):
    with warnings.catch_warnings(action="error"):
        waiting(text)


@pytest.mark.parametrize("text", ["1 month", "3 Months", "1mo"])
def test_months_point_to_the_calendar(text):
    with pytest.raises(FsmError, match=r"months differ in length.*`at`"):
        waiting(text)
