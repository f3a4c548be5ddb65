"""What a bound function may give inside an expression, and how a decorated one is called."""

import functools

import pytest

from fsm_actors import Chart, Machine, UsageError


async def allowed():
    return False


def supplying(function):
    return functools.wraps(function)(lambda *args: function(*args, 7))


def run(rule, **bindings):
    machine = Machine(Chart("c", {"n": 0}, bindings=bindings).on("go", **rule))
    machine.send("go")
    return machine.data.n


@pytest.mark.parametrize(
    "rule", [{"when": "not ask()"}, {"when": "n == 0 and ask"}, {"do": "ask()"}, {"do": "n = ask()"}]
)
def test_a_coroutine_is_an_error(rule):
    with pytest.raises(UsageError, match="'ask' returned the coroutine allowed"):
        run(rule, ask=lambda: allowed())


def test_a_coroutine_may_be_handed_to_another_function():
    assert run({"do": "n = start(ask())"}, ask=lambda: allowed(), start=lambda work: work.close() or 1) == 1


def test_a_generator_that_is_thrown_away_is_an_error():
    with pytest.raises(UsageError, match="returned a generator"):
        run({"do": "each()"}, each=lambda: (n for n in (1, 2)))


def test_a_decorator_supplies_an_argument():
    assert run({"do": "n = add(1) + tax"}, add=supplying(lambda a, b: a + b), tax=supplying(lambda me, b: b)) == 15
