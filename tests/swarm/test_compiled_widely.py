"""The differential tests of swarms, with every swarm compiled. Each new expression takes Numba a moment."""

import pytest

from tests.effort import scaled
from tests.swarm import charts, space_charts
from tests.swarm.test_difference_warnings import *  # noqa: F403
from tests.swarm.test_distributions import (  # noqa: F401
    test_a_draw_fits_its_theory_and_is_the_same_in_a_machine,
    test_bad_parameters_give_the_same_error_and_draw_nothing,
)
from tests.swarm.test_expressions import *  # noqa: F403

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("compiled_by_default")]


@pytest.mark.parametrize("seed", range(scaled(4)))
def test_a_random_chart_runs_as_its_machines_do(seed):
    charts.compare(seed, timing=[None, "exact"][seed % 2], scattered=seed % 3 == 0)


@pytest.mark.parametrize("seed", range(scaled(4)))
def test_a_random_chart_in_space_ends_as_its_actors_do(seed):
    space_charts.compare(seed)
