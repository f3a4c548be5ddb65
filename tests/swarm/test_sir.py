"""The final size of an SIR epidemic is the z for which 1 - z = s exp(-R0 z), if the share s is susceptible at first.

With a thousand people its standard deviation is 0.03 at R0 = 2, and with 20,000 it is 0.007.
"""

import math

import numpy as np
import pytest

from fsm_actors import Chart, World
from fsm_actors.swarm import Swarm

R0, SICK = 2.0, 0.02


def final_size():
    z = 1.0
    for _ in range(200):
        z = 1 - (1 - SICK) * math.exp(-R0 * z)
    return z


def people():
    chart = Chart("person", data={"recovered_at": 0.0})
    chart.state("susceptible").on("contact", to="infected")
    infected = chart.state("infected")
    infected.after("random.expovariate(1)", to="recovered")
    chart.state("recovered").on_enter("recovered_at = now")
    return chart, infected


def starts(size):
    return ["infected" if number < SICK * size else "susceptible" for number in range(size)]


def as_actors(rate, seed, size=1000):
    chart, infected = people()
    meeting = infected.state("meeting")
    meeting.after(
        lambda me: me.random.expovariate(R0),
        to=meeting,
        reenter=True,
        do=lambda me: me.send(f"person-{me.random.randrange(size)}", "contact"),
    )
    with World(rate=rate, seed=seed, headless=True, timing="exact") as world:
        everyone = [world.spawn(chart, state=start) for start in starts(size)]
        world.step(seconds=40)
        assert not world.select(state="infected")
        return np.array([one.data.recovered_at for one in everyone])


def as_swarm(rate, size=20_000, period=0.13):
    """An actor hands out the contacts that the time spent infected has earned, at moments between ticks."""
    swarm = Swarm(people()[0], size, seed=1, state=starts(size), timing="exact")
    dice, mixer = np.random.default_rng(1), Chart("mixer")
    was_infected = swarm.is_in("infected")

    def mix(me):
        recovered = was_infected & swarm.is_in("recovered")
        spent = period * swarm.is_in("infected").sum() + (swarm.data.recovered_at[recovered] - me.now + period).sum()
        swarm[np.unique(dice.integers(size, size=dice.poisson(R0 * spent)))].send("contact")
        was_infected[:] = swarm.is_in("infected")

    mixer.state("mixing").every(period, do=mix)
    with World(rate=rate, headless=True, timing="exact") as world:
        swarm.attach(world, "people")
        world.spawn(mixer)
        world.step(seconds=40)
        assert not world.counts()["infected"]
    return swarm.data.recovered_at


def test_the_final_size_among_actors():
    assert np.mean([as_actors(60, seed) > 0 for seed in range(4)]) == pytest.approx(final_size(), abs=0.04)


def test_the_final_size_in_a_swarm():
    assert np.mean(as_swarm(60) > 0) == pytest.approx(final_size(), abs=0.02)


@pytest.mark.parametrize("run", [lambda rate: as_actors(rate, 7, 300), lambda rate: as_swarm(rate, 2000)])
def test_the_rate_does_not_matter(run):
    slow, usual, fast = (run(rate).tolist() for rate in (1, 60, 1000))
    assert slow == usual == fast and np.count_nonzero(slow) > 0.5 * len(slow)
