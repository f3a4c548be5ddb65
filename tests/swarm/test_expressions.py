"""Each operation gives for every entity what it gives in a Machine, at the edges of the number types too."""

import itertools
import math
import warnings
from dataclasses import dataclass
from enum import Enum, IntEnum, StrEnum
from fractions import Fraction
from types import SimpleNamespace
from typing import Literal

import numpy as np
import pytest

from fsm_actors import Chart, ChartError, DataError, FsmWarning, Machine
from fsm_actors.swarm import Swarm
from tests.swarm.charts import attempt, expect_same

INTS = [0, 1, -1, 7, -3, 2**31, 2**53 + 1, -(2**53) - 1, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, -2.5, 3.0, 2.0**53, 2.0**63, 1e308, 5e-324, math.inf, -math.inf, math.nan]
BINDINGS = {"table": np.array([0.5, 1.5, 2.5]), "steps": [1, 2, 3], "rules": SimpleNamespace(rate=0.25)}
BINDINGS |= {
    "found": list(np.arange(1, 3)),
    "by_number": dict(zip(np.arange(3), np.arange(3) * 10, strict=True)),
    "tables": {"cost": np.array([5, 6, 7]), "least": np.int64(1)},
    "many": {number * (-3) ** (number % 2): number for number in range(100)} | {2**63 - 1: 7},
    "third": Fraction(1, 3),
    "pairs": ((1, 2), (3, 4)),
}


def both_ways(field, text, **columns):
    """Assigns `text` to `field`; `error` notes who raised. Returns the swarm's error, the swarm and the machines."""
    chart = Chart(
        "sums", {"i": 0, "j": 0, "x": 0.0, "y": 0.0, "n": 0, "z": 0.0, "b": False, "error": False}, bindings=BINDINGS
    )
    chart.on("go", do=f"{field} = {text}").on("error.execution", do="error = True")
    rows = [dict(zip(columns, row, strict=True)) for row in itertools.product(*columns.values())]
    swarm = Swarm(chart, len(rows), {name: [row[name] for row in rows] for name in columns}, seed=-5)
    machines = [Machine(chart, row, seed=-5, entity=number) for number, row in enumerate(rows)]
    for machine in machines:
        machine.send("go")
    return attempt(swarm.send, "go")[1], swarm, machines


def results(field, swarm, machines):
    ours = list(zip(getattr(swarm.data, field).tolist(), swarm.data.error.tolist(), strict=True))
    return ours, [(getattr(machine.data, field), machine.data.error) for machine in machines]


@pytest.mark.parametrize(
    "text",
    [
        *(f"i {sign} j" for sign in ("+", "-", "*", "//", "%", "&", "|", "^")),
        *("-i", "abs(i)", "~i", "i + 1", "2 - i", "i * 3", "i ** 2", "min(i, j)", "max([i, j, 0])", "i or j"),
        *("steps[i]", "(i > 0) + (j > 0)", "{0: 5, 7: j}[i]"),
    ],
)
def test_ints_are_exact_or_raise_overflow(text):
    error, swarm, machines = both_ways("n", text, i=INTS, j=INTS)
    ours, theirs = results("n", swarm, machines)
    fitting = [(value if -(2**63) <= value < 2**63 else 0, raised) for value, raised in theirs]
    assert ours == fitting
    assert type(error) is (OverflowError if fitting != theirs else type(None))


@pytest.mark.parametrize("huge", [2**63, 2**70])
@pytest.mark.parametrize(
    "text",
    ["n ** H", "n + H", "n & H", "max(n, H)", "max(H, n)", "clamp(n, H, H)", "H if n > 1 else n", "[n, H][n - 1]"],
)
@pytest.mark.parametrize("spelling", ["huge", "event.huge"])
def test_a_shared_int_beyond_64_bits_is_an_error_in_our_words(text, huge, spelling):
    chart = Chart("c", {"n": 0}, bindings={"huge": huge}).on("go", do=f"n = {text.replace('H', spelling)}")
    with pytest.raises((ChartError, OverflowError), match="whole numbers have 64 bits"):
        Swarm(chart, 2, {"n": [1, 2]}).send("go", huge=huge)


def test_a_shared_int_beyond_64_bits_serves_where_it_is_not_kept():
    for field, text in (("n", "min(i, 2 ** 63)"), ("z", "x ** 2 ** 70"), ("z", "max(x, 2 ** 63) * 0")):
        with warnings.catch_warnings(action="ignore", category=FsmWarning):
            error, swarm, machines = both_ways(field, text, i=[1, -1], x=[0.5, 1.0, 2.0])
        ours, theirs = results(field, swarm, machines)
        assert error is None and ours == theirs
    assert "at most 2**53" in str(both_ways("n", "random.randrange(2 ** 70)", i=[1])[0])


@pytest.mark.parametrize("text", ["int(x)", "floor(x)", "ceil(x)", "round(x)"])
def test_rounding(text):
    error, swarm, machines = both_ways("n", text, x=[0.5, 1.5, -2.5, 1e18, math.inf, math.nan])
    ours, theirs = results("n", swarm, machines)
    assert error is None and ours == theirs
    assert isinstance(both_ways("n", text, x=[1.0, 1e19])[0], OverflowError)


@pytest.mark.parametrize(
    "text",
    [
        *(f"x {sign} y" for sign in ("+", "-", "*", "/", "//", "%")),
        *("z + x", "z - x * y", "i / j", "i + x", "x / i", "min(x, y)", "max(x, y)", "clamp(x, y, 1.0)", "sqrt(x)"),
        *("x and y", "x / y if y else i / 2", "table[i] * rules.rate", "random.uniform(x, y)", "float(i)"),
    ],
)
def test_floats_are_exact_to_the_bit(text):
    columns = {
        name: FLOATS if name in "xyz" else INTS
        for name in "xyzij"
        if name
        in text.replace("(", " ").replace(")", " ").replace(",", " ").replace("[", " ").replace("]", " ").split()
    }
    error, swarm, machines = both_ways("z", text, **columns)
    ours, theirs = results("z", swarm, machines)
    assert error is None
    assert repr(ours) == repr([(float(value), raised) for value, raised in theirs])


@pytest.mark.parametrize(
    "text",
    [
        "x ** y",
        "x ** 2",
        "exp(x)",
        "ln(x)",
        "random.normalvariate(x, y)",
        "random.lognormvariate(x, y)",
        "random.weibullvariate(x, y)",
        "random.triangular(x, y)",
        "random.triangular(x, y, 0.5)",
        "random.triangular(-2.5, x, y)",
        "random.gammavariate(min(x, 1e9), y)",
        "random.betavariate(min(x, 1e9), min(y, 1e9))",
        "random.poissonvariate(x)",
        "random.binomialvariate(x, y)",
        "random.choices([1, 2, 3], [x, y, 1])[0]",
        "sin(x)",
        "cos(x)",
        "tan(x)",
        "atan2(x, y)",
        "hypot(x, y)",
        "random.gauss(x, 2)",
        "random.expovariate(x)",
    ],
)
def test_other_mathematics_is_close_and_raises_alike(text):
    error, swarm, machines = both_ways("z", text, x=FLOATS, y=FLOATS)
    ours, theirs = results("z", swarm, machines)
    assert error is None
    np.testing.assert_allclose(np.array(ours), np.array(theirs), rtol=1e-13, atol=1e-300)


@pytest.mark.parametrize(
    "text",
    [
        *(f"i {sign} x" for sign in ("<", "<=", "==", "!=", ">")),
        *("x >= i", "i > 9007199254740992.0", "x < 9007199254740993", "i < 2 ** 70", "0 < i < 1 / x", "x in (i, 0.5)"),
        *("x < None", "i != None", "i is None", "i == 'a'", "not x", "near(x, 0.4, 0.2)", "valid(x)", "i not in steps"),
    ],
)
def test_comparisons(text):
    error, swarm, machines = both_ways("b", text, i=INTS, x=FLOATS)
    ours, theirs = results("b", swarm, machines)
    assert error is None and ours == theirs


@pytest.mark.parametrize(
    "text",
    [
        *("i in found", "i > found[0]", "found[i]", "random.choice(found)", "i in by_number", "by_number[i]"),
        *("tables['cost'][i]", "i == tables['least']", "i in many", "many[i]"),
    ],
)
def test_bound_containers_may_be_large_and_hold_numpys_values(text):
    error, swarm, machines = both_ways("n", text, i=[*INTS, 2, 98, -297, -298])
    ours, theirs = results("n", swarm, machines)
    assert error is None and ours == theirs


@pytest.mark.parametrize(
    "text",
    [
        *("x > third", "x == table", "1.5 in table", "1 if table else 0", "(table * 2)[i]", "random.choice(table)"),
        *("pairs[i][0]", "mood[0] == 'c'", "'a' in mood", "mood in 'calmer'", "me.meta.speed"),
    ],
)
def test_what_could_never_run_is_refused_before_it_does(text):
    doc = {"chart": "c", "data": {"i": 0, "x": 0.0}, "fields": {"mood": ["calm", "wild"]}, "meta": {"speed": 0.5}}
    chart = Chart.from_dict({**doc, "on": {"go": {"do": f"i = {text}"}}}, BINDINGS)
    with pytest.raises(ChartError, match="in the effect `i = "):
        Swarm(chart, 2)


def test_a_fraction_that_is_sent_is_no_silent_misfit():
    swarm = Swarm(Chart("c", {"x": 0.0}).on("go", when="x > event.limit", do="x = 9"), 2)
    with pytest.raises(DataError, match="Fraction"):
        swarm.send("go", limit=Fraction(1, 3))


def test_a_masked_update_leaves_the_bits_of_the_others():
    chart = Chart("drift", {"x": -0.0, "v": 1.0})
    chart.state("still").on("go", to="moving")
    chart.state("moving").on_update("x += v; x -= v * dt; x += v * dt; v = x * 2")
    swarm = Swarm(chart, 4, {"v": [1.0, math.nan, math.inf, 2.0]})
    swarm[[0, 3]].send("go")
    swarm.tick(0.5)
    assert repr((swarm.data.x.tolist(), swarm.data.v.tolist())) == "([1.0, -0.0, -0.0, 2.0], [2.0, nan, inf, 4.0])"


def test_what_is_not_reached_neither_raises_nor_draws():
    _, swarm, machines = both_ways("b", "i != 0 and 6 / i > 1 and random() < 0.5", i=[0, 1, 0, 9, 2])
    expect_same(swarm, machines)
    assert not swarm.data.error.any()
    untouched = Swarm(swarm.chart, 5, seed=-5)._crowd.stream == swarm._crowd.stream
    assert untouched.tolist() == [True, False, True, True, False]


def test_an_error_skips_the_rest_of_the_list_for_its_entity_alone():
    chart = Chart("share", {"n": 0, "x": 0.0, "after": 0})
    chart.state("a").on("go", to="b", do=["x = 6 / n", "after += 1"])
    chart.state("b")
    swarm = Swarm(chart, 3, {"n": [2, 0, 3]})
    with pytest.raises(ZeroDivisionError) as caught:
        swarm.send("go")
    notes = " ".join(caught.value.__notes__)
    assert "`x = 6 / n`" in notes and "entity 1 " in notes and "test_expressions.py" in notes
    assert (swarm.data.x.tolist(), swarm.data.after.tolist(), swarm.counts()) == ([3, 0, 2], [1, 0, 1], {"b": 3})


def test_a_float_sent_into_an_int_field_raises():
    chart = Chart("soldier", {"hp": 10}).on("hit", do="hp -= event.damage").on("error.execution", do="hp = 0")
    swarm = Swarm(chart, 2)
    with pytest.raises(DataError, match=r"int field 'hp'.*a float"):
        swarm.send("hit", damage=0.5)
    assert swarm.data.hp.tolist() == [10, 10]


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Size(IntEnum):
    SMALL = 1
    LARGE = 5


class Word(StrEnum):
    YES = "yes"
    NO = "no"


@dataclass
class Things:
    colour: Colour = Colour.RED
    size: Size = Size.SMALL
    word: Word | None = None
    side: Literal["left", "right"] = "left"
    n: int = 0


@pytest.mark.parametrize(
    "text",
    [
        "colour = 'blue'",
        "colour = Colour.BLUE if size > 2 else colour",
        "n = size * 2 + (colour == Colour.RED)",
        "n = (word == 'yes') + 2 * (word is None) + 4 * valid(word) + 8 * (side < 'm') + 16 * (word > 'o')",
        "word = word or Word.NO",
        "word = None",
        "side = {1: 'right', 5: 'left'}[size]",
        "emit(side, word=word)",
        "n = 1 + (word < random.choice(['a', 'z'])) + (None > random())",
    ],
)
def test_enums_and_choices(text):
    chart = Chart("things", Things, bindings={"Colour": Colour, "Word": Word}).on("go", do=text)
    chart.on("left", do="n = 1 if event.word else 2")
    rows = list(itertools.product(Colour, Size, [*Word, None], ["left", "right"]))
    names = ("colour", "size", "word", "side")
    swarm = Swarm(chart, len(rows), dict(zip(names, zip(*rows, strict=True), strict=True)))
    machines = [Machine(chart, dict(zip(names, row, strict=True)), entity=at) for at, row in enumerate(rows)]
    before = swarm.digest()
    for one in (swarm, *machines):
        one.send("go")
    expect_same(swarm, machines)
    assert swarm.digest() != before


def test_time_stays_exact_over_years():
    chart = Chart("old", {"age": 0.0, "beats": 0})
    chart.state("a").every("3000.1d", do="beats += 1").after(1e12, to="a").on_update("age = time_in_state")
    swarm, machine = Swarm(chart, 1), Machine(chart)
    for _ in range(60):
        for one in (swarm, machine):
            one.tick(98_765_432.1234567)
        expect_same(swarm, [machine])
    with pytest.raises(OverflowError, match="clock"):
        swarm.tick(1e8)
