"""The distributions fit their theory, keep their values, and are the same in machines and swarms."""

import math
import random

import numpy as np
import pytest

from fsm_actors import Chart, ChartError, DataError, Machine, World
from fsm_actors.engine import discrete
from fsm_actors.engine.randomness import STRIDE, Stream
from fsm_actors.engine.view import entity_of
from fsm_actors.swarm import Swarm, vectorized
from fsm_actors.swarm.language import draws
from tests.swarm.charts import attempt, expect_same

SIZE = 40_000


def drawing(text, **bindings):
    return Chart("dice", {"z": 0.0, "x": 0.0}, bindings=bindings).on("go", do=f"z = random.{text}")


def sample(text):
    swarm = Swarm(drawing(text), SIZE, seed=11)
    swarm.send("go")
    return swarm


def normal(x):
    return 0.5 * math.erfc(-x / math.sqrt(2))


def poisson(mean):
    return lambda x: sum(math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(int(x) + 1))


def binomial(n, p):
    hit, miss = math.log(p), math.log1p(-p)
    return lambda x: sum(math.exp(math.log(math.comb(n, k)) + k * hit + (n - k) * miss) for k in range(int(x) + 1))


THEORY = {  # each draw's cumulative distribution; the largest counts are normal to within a thousandth
    "normalvariate(1, 2)": lambda x: normal((x - 1) / 2),
    "lognormvariate(1, 0.5)": lambda x: normal((math.log(x) - 1) / 0.5),
    "weibullvariate(3, 1.5)": lambda x: 1 - math.exp(-((x / 3) ** 1.5)),
    "triangular(1, 5, 2)": lambda x: (x - 1) ** 2 / 4 if x < 2 else 1 - (5 - x) ** 2 / 12,
    "gammavariate(0.5, 2)": lambda x: math.erf(math.sqrt(x / 2)),
    "gammavariate(1, 2)": lambda x: 1 - math.exp(-x / 2),
    "gammavariate(3, 2)": lambda x: 1 - poisson(x / 2)(2),
    "gammavariate(1e9, 1)": lambda x: normal((x - 1e9) / 1e9**0.5),
    "betavariate(0.5, 0.5)": lambda x: 2 / math.pi * math.asin(math.sqrt(x)),
    "betavariate(2, 3)": lambda x: 1 - binomial(4, x)(1),
    **{f"poissonvariate({mean})": poisson(mean) for mean in (0.3, 9.9, 10, 75)},
    **{f"poissonvariate({mean})": lambda x, mean=mean: normal((x - mean) / mean**0.5) for mean in (1e6, 1e15)},
    **{
        f"binomialvariate({n}, {p})": binomial(n, p)
        for n, p in [(1, 0.7), (12, 0.3), (12, 0.9), (20, 0.5), (200, 0.8), (10**15, 3e-15), (10**15, 2e-14)]
    },
    "binomialvariate(10 ** 9, 0.2)": lambda x: normal((x - 2e8) / 1.6e8**0.5),
    "binomialvariate(10 ** 15, 0.5)": lambda x: normal((x - 5e14) / 2.5e14**0.5),
    "choices([0, 1, 2, 3], [1, 0, 2.5, 1.5])[0]": lambda x: [0.2, 0.2, 0.7, 1][int(x)],
    "choices([0, 1, 2], weights=[x, x + 1, 3])[0]": lambda x: [0, 0.25, 1][int(x)],
    "choices([0, 1])[0]": lambda x: (x + 1) / 2,
}


@pytest.mark.parametrize("text", THEORY)
def test_a_draw_fits_its_theory_and_is_the_same_in_a_machine(text):
    """By Kolmogorov and Smirnov, a true sample strays further than 1.95 / sqrt(n) once in a thousand times."""
    swarm = sample(text)
    ordered = np.sort(swarm.data.z)
    for point in np.unique(ordered[200::400]).tolist():
        assert abs(ordered.searchsorted(point, "right") / SIZE - THEORY[text](point)) < 1.95 / SIZE**0.5
    machines = [Machine(swarm.chart, seed=11, entity=number) for number in range(300)]
    for machine in machines:
        machine.send("go")
    assert swarm._crowd.stream[:300].tolist() == [entity_of(machine).random.getstate() for machine in machines]
    last_bits = 0 if text.startswith(("poisson", "binomial", "choices", "triangular")) else 1e-14
    np.testing.assert_allclose(swarm.data.z[:300], [machine.data.z for machine in machines], rtol=last_bits)


def test_the_probabilities_of_large_counts_are_exact():
    for k in range(60):
        chance = 25**k / math.factorial(k) * math.exp(-25)
        assert discrete.POISSON.log_density(discrete.NUMBERS, k, 25.0) == pytest.approx(math.log(chance), abs=1e-12)
        ratio = math.comb(59, k) / math.comb(59, 15) / 3 ** (k - 15)
        assert discrete.BINOMIAL.log_density(discrete.NUMBERS, k, 59, 0.25) == pytest.approx(math.log(ratio), abs=1e-12)


@pytest.mark.parametrize("text", ["poissonvariate(1e6)", "binomialvariate(10 ** 9, 0.4)", "gammavariate(1e6, 1)"])
def test_large_parameters_take_few_draws_in_few_rounds(text, monkeypatch):
    rounds, bits = [], draws.bits
    monkeypatch.setattr(draws, "bits", lambda batch: rounds.append(batch.size) or bits(batch))
    taken = (sample(text)._crowd.stream - draws.keys(11, np.arange(SIZE))) * pow(STRIDE, -1, 2**64)
    assert 2 <= taken.mean() < 2.5 and len(rounds) < 100


@pytest.mark.parametrize(
    ("name", "arguments", "total", "state"),
    [
        ("gammavariate", (0.4, 2), 818.8841250682256, 0xE924E8EBA92602CB),
        ("gammavariate", (2.5, 2), 4914.782504049393, 0x24DBEAD5DBA8179F),
        ("betavariate", (1, 3), 249.74192942522862, 0x4F2E0179A73DB143),
        ("lognormvariate", (0, 1), 1670.7594133816708, 0x5A0D1485A7917E41),
        ("weibullvariate", (2, 1.5), 1825.4579261527115, 0xCD62D077A3CF579D),
        ("triangular", (1, 5, 2), 2681.1867768660886, 0xCD62D077A3CF579D),
        ("triangular", (), 503.5155481837264, 0xCD62D077A3CF579D),
        ("choices", ([1, 2, 3], [1, 0.5, 2]), 2299.0, 0xCD62D077A3CF579D),
        ("binomialvariate", (1, 0.7), 693.0, 0xCD62D077A3CF579D),
        ("binomialvariate", (0, 0.5), 0.0, 0xCD62D077A3CF579D),
        ("binomialvariate", (15, 0.8), 11984.0, 0x3CED18261B13A155),
        ("binomialvariate", (100, 0.3), 29921.0, 0xC3256AD18787EC68),
        ("binomialvariate", (1000000000, 0.6), 600000199198.0, 0xA53012ACC5901649),
    ],
)
def test_seeded_values_stay_as_they_were_released(name, arguments, total, state):
    """The figures are those of `random.Random`'s own methods on this stream, in Python 3.13."""
    stream = Stream(5)
    assert np.sum([getattr(stream, name)(*arguments) for _ in range(1000)]) == pytest.approx(total, rel=1e-13)
    assert stream.state == state


@pytest.mark.parametrize(
    "text",
    [
        *("gammavariate(x, 1)", "gammavariate(1, x)", "betavariate(x, 1)", "betavariate(1, x)"),
        *("weibullvariate(x, 1)", "weibullvariate(1, x)", "triangular(0, 1, x)", "lognormvariate(x * inf + inf, 0)"),
        *("poissonvariate(x)", "binomialvariate(x, 0.5)", "binomialvariate(5, x)", "binomialvariate(2.5, 0.5)"),
        *("poissonvariate(1e16)", "choices([1, 2], [x, 3])[0]", "choices([1, 2], [0, 0])[0]"),
        *("choices([1, 2], [1, inf])[0]", "choices([1, 2], [1, 2, 3])[0]", "choices([1, 2], short)[0]"),
    ],
)
@pytest.mark.parametrize("x", [-1.0, math.nan])
def test_bad_parameters_give_the_same_error_and_draw_nothing(text, x):
    chart = drawing(text, short=[1])
    swarm, machine = Swarm(chart, 1, {"x": x}), Machine(chart, {"x": x})
    ours, theirs = attempt(swarm.send, "go")[1], attempt(machine.send, "go")[1]
    assert type(ours) is type(theirs) is DataError and str(ours) == str(theirs)
    assert str(ours).startswith(f"random.{text.partition('(')[0]}(") and " needs " in str(ours)
    assert swarm._crowd.stream[0] == entity_of(machine).random.getstate() == draws.keys(0, np.arange(1))[0]


def test_parameters_that_are_odd_but_have_a_meaning_give_what_python_gives():
    for name, *arguments in [
        *(("triangular", 3, 3, 9), ("triangular", 5, 1, 2), ("triangular", 0, 0.3, 0.1 + 0.2)),
        *(("lognormvariate", 0, -1), ("weibullvariate", 0, 2), ("choices", "abc", [0.9, 0.1, 1 - 0.9 - 0.1])),
    ]:
        ours, theirs = Stream(1), Stream(1)
        assert repr(getattr(ours, name)(*arguments)) == repr(getattr(random.Random, name)(theirs, *arguments))
        assert ours.state == theirs.state


def test_the_world_draws_counts_too():
    stream = World(seed=1).random
    assert (stream.poissonvariate(0), stream.binomialvariate(7, 0), stream.binomialvariate(7, 1)) == (0, 0, 7)


def test_a_vectorized_function_draws_alike():
    @vectorized
    def draw(me):
        me.data.n = me.random.poissonvariate(me.data.n) + me.random.binomialvariate(n=50, p=0.3)
        me.data.word = me.random.choices(["few", "many"], weights=[20, me.data.n])[0]

    doc = {"chart": "c", "data": {"n": 0}, "fields": {"word": ["few", "many"]}, "on": {"go": {"do": "draw"}}}
    chart = Chart.from_dict(doc, {"draw": draw})
    swarm, machines = Swarm(chart, 30, {"n": range(30)}), [Machine(chart, {"n": n}, entity=n) for n in range(30)]
    for one in (swarm, *machines):
        one.send("go")
    expect_same(swarm, machines)
    assert set(swarm.data.word) == {"few", "many"}


@pytest.mark.parametrize("text", ["choices([1, 2], [1, 1])", "choices([1, 2], k=2)[1]", "choices('ab')[0]"])
def test_a_swarm_refuses_other_uses_of_choices(text):
    with pytest.raises(ChartError, match=r"random.choices\(items, weights\)\[0\]"):
        Swarm(drawing(text), 2)


def test_a_shape_at_which_a_swarm_would_stray_is_refused():
    with pytest.raises(DataError, match="shapes up to 1e"):
        Swarm(drawing("gammavariate(x, 1)"), 2, {"x": [1, 1e10]}).send("go")
