"""What callbacks are given when they are decorated, and what they may return."""

import asyncio
import dataclasses
import functools
import io
import os
from unittest import mock

import pytest

from fsm_actors import Chart, ChartError, Event, Machine, Observer, UsageError, World
from fsm_actors.errors import FsmWarning

KINDS = ["guard", "effect", "handler", "enter", "exit", "update", "delay"]


def run(kind, callback, *, chart=None, observer=None):
    """Makes a machine call `callback` once, in the role `kind`."""
    chart = chart or Chart("door")
    shut, _ = chart.state("shut"), chart.state("open")
    if kind == "handler":
        shut.handle("go")(callback)
    else:
        shut.on("go", to="open", **{"guard": {"when": callback}, "effect": {"do": callback}}.get(kind, {}))
    if kind == "delay":
        shut.after(callback, to="open")
    elif kind in ("enter", "exit", "update"):
        getattr(shut, f"on_{kind}")(callback)
    machine = Machine(chart, observer=observer)
    machine.tick(0.5)
    return machine, machine.send("go")


def wrapped(make):
    return lambda function: functools.wraps(function)(make(function))


def in_kwargs(function):
    def wrapper(*args, **kwargs):
        kwargs["db"] = "db"
        return function(*args, **kwargs)

    return wrapper


def timed(function):
    def wrapper(*args, **kwargs):
        try:
            result = function(*args, "db", **kwargs)
        finally:
            print(*args, 0, file=io.StringIO())
        return result

    return wrapper


def given(**supplied):
    return lambda function: lambda *args, **kwargs: function(*args, **supplied, **kwargs)


class Supplier:
    def __init__(self, function):
        self.function = function

    def __call__(self, *args):
        return self.function(*args, "db")


SUPPLIERS = {
    "named": lambda function: lambda me: function(me, "db"),
    "last": lambda function: lambda *args, **kwargs: function(*args, "db", **kwargs),
    "keyword": lambda function: lambda *args, **kwargs: function(*args, db="db", **kwargs),
    "named and rest": lambda function: lambda me, *args: function(me, *args, db="db"),
    "kwargs": in_kwargs,
    "mapping": given(db="db"),
    "try": timed,
    "object": Supplier,
    "partial": lambda function: functools.partial(function, db="db"),
}


def passing(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize("supplier", SUPPLIERS)
@pytest.mark.parametrize("wraps", [wrapped, lambda make: make], ids=["wraps", "bare"])
def test_a_decorator_supplies_an_argument(supplier, wraps):
    seen = []
    callback = wraps(SUPPLIERS[supplier])(lambda me, db: seen.append((me.now, db)) or 1)
    for kind in KINDS:
        run(kind, callback)
        run(kind, wraps(passing)(callback))
    assert [db for _, db in seen] == ["db"] * 2 * len(KINDS)


@pytest.mark.parametrize(
    ("decorate", "function"),
    [
        (passing, lambda me, e: e.type),
        (passing, lambda me, e=None: e.type),
        (wrapped(passing), lambda me, e: e.type),
        (wrapped(passing), lambda me, event, e=Event("go"): e.type),  # noqa: B008
        (wrapped(lambda f: lambda me, e=None: f(me, e)), lambda me, e: e.type),
        (wrapped(lambda f: lambda me, event: f(me, event, 1)), lambda me, e, db: e.type),
        (wrapped(lambda f: lambda me, event: f(event.type)), lambda name: name),
        (wrapped(lambda f: lambda *args: f(1, *args)), lambda db, me, e: e.type),
        (wrapped(lambda f: lambda *args: f(*args[1:])), lambda e, _=None, *rest: e.type),
        (wrapped(lambda f: lambda *args: f(*(args + (1,)))), lambda me, e, db: e.type),  # noqa: RUF005
        (lambda f: lambda *args: f(*args[1:]), lambda e: e.type),
        (wrapped(SUPPLIERS["keyword"]), lambda me, e, db: e.type),
        (passing, lambda: "go"),
        (functools.lru_cache, lambda: "go"),
    ],
)
def test_a_decorated_handler_gets_what_it_asks_for(decorate, function):
    assert run("handler", decorate(function))[1] == "go"


def test_a_decorated_method():
    class Porter:
        @wrapped(SUPPLIERS["last"])
        def answer(self, me, db):
            return db

    assert run("handler", Porter().answer)[1] == "db"


def test_a_parameter_that_nothing_supplies_is_still_a_fault():
    with pytest.raises(ChartError, match="takes 3 parameters"):
        run("effect", lambda me, event, db: None)


@pytest.mark.parametrize("kind", KINDS)
def test_mock_patch_on_a_callback(kind):
    seen = []

    @wrapped(passing)
    @mock.patch("os.getlogin", return_value="ann")
    @mock.patch("os.getppid", lambda: 7)
    @mock.patch.multiple("os", getcwdb=mock.DEFAULT)
    def callback(me, getlogin, getcwdb):
        seen.append((os.getlogin(), os.getppid(), getlogin.call_count, getcwdb is os.getcwdb))
        return 1

    run(kind, callback)
    assert seen == [("ann", 7, 1, True)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_mock_as_a_callback(kind):
    def real(me):
        pass

    for double in (mock.Mock(), mock.MagicMock(), mock.create_autospec(real), mock.Mock(spec=real)):
        double.return_value = 1
        run(kind, double)
        double.assert_called_once()


@pytest.mark.asyncio
async def test_an_async_mock_as_a_handler():
    for double in (mock.AsyncMock(), mock.AsyncMock(spec=refuse), mock.create_autospec(refuse)):
        double.return_value = "done"
        chart = Chart("clerk")
        chart.handle("go")(double)
        async with World(headless=True) as world:
            assert await world.spawn(chart).ask("go") == "done"


def awaiting(function):
    async def wrapper(*args, **kwargs):
        return await function(*args, db="db", **kwargs)

    return wrapper


@pytest.mark.asyncio
@pytest.mark.parametrize(
    "decorate",
    [awaiting, wrapped(awaiting), Supplier, SUPPLIERS["last"], wrapped(timed), mock.patch("os.getlogin")],
)
async def test_decorated_async_handlers_and_tasks(decorate):
    seen = []

    @decorate
    async def work(me, db):
        await me.sleep(1)
        seen.append(db)
        return "done"

    chart = Chart("clerk")
    chart.handle("go")(work)
    chart.state("idle").on("start", to="busy")
    chart.state("busy").task(work)
    async with World(headless=True) as world:
        clerk = world.spawn(chart)
        assert await clerk.ask("go") == "done"
        await clerk.send("start")
        await world.run(seconds=2)
    assert len(seen) == 2 and all(db == "db" or isinstance(db, mock.Mock) for db in seen)


def test_a_wrapper_that_runs_a_coroutine_itself_is_sync():
    async def answer(me):
        return 42

    def wrapper(*args):
        return asyncio.run(answer(*args))

    assert run("handler", wrapper)[1] == 42


async def refuse(me):
    return False


async def stream():
    yield


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("observer", [None, mock.Mock(spec=["on_step"])], ids=["generated", "general"])
def test_a_returned_coroutine_is_an_error(kind, observer):
    def slip(me):
        return refuse(me) if me else None

    with pytest.raises(UsageError, match=rf"the {kind}( hook)? 'slip' returned the coroutine refuse\(\)"):
        run(kind, slip, observer=observer)


def test_a_coroutine_beside_a_comparison_is_found():
    for slip in (lambda me: refuse(me) or me.now > 0, lambda me: me.now > 0 and refuse(me)):
        with pytest.raises(UsageError, match="returned the coroutine"):
            run("guard", slip)


@pytest.mark.parametrize("kind", ["guard", "effect", "enter", "update"])
@pytest.mark.parametrize("slip", [lambda me: (me.emit(name) for name in "ab"), lambda: stream()])
def test_a_generator_that_nothing_will_run_is_an_error(kind, slip):
    with pytest.raises(UsageError, match="returned a generator"):
        run(kind, slip)


def test_a_guard_that_is_an_expression_cannot_give_a_generator():
    with pytest.raises(UsageError, match="returned a generator"):
        run("guard", "each(2)", chart=Chart("door", bindings={"each": lambda n: (n < 0 for _ in range(n))}))


@pytest.mark.filterwarnings("error")
def test_a_generator_may_be_a_reply_or_be_stored():
    assert list(run("handler", lambda: (n for n in (1, 2)))[1]) == [1, 2]
    path = (n for n in (1, 2))
    for kind in ("guard", "effect"):
        assert run(kind, lambda: path)[0].is_in("open")
    assert list(path) == [1, 2]


@pytest.mark.asyncio
async def test_tasks_and_futures_may_be_returned():
    tasks = []
    run("enter", lambda: tasks.append(asyncio.create_task(refuse(None))) or tasks[0])
    assert await tasks[0] is False
    future = asyncio.Future()
    assert run("handler", lambda: future)[1] is future
    with pytest.warns(FsmWarning, match="Future, which counts as true"):
        run("guard", lambda: future)


def test_an_observer_cannot_be_async():
    class Waiting(Observer):
        async def on_step(self, step):
            pass

    class Hiding(Observer):
        def on_step(self, step):
            return refuse(None)

    with pytest.raises(UsageError, match=r"Waiting\.on_step is async"):
        Machine(Chart("c"), observer=Waiting())
    with pytest.warns(FsmWarning, match="on_step returned the coroutine"):
        assert run("effect", lambda: None, observer=Hiding())[0].is_in("open")


def test_a_field_called_type_gives_a_warning():
    chart = Chart("shop")
    chart.handle("buy")(lambda me, event: (event.type, event["type"]))
    chart.on("relay", do=lambda me: me.emit("buy", type="hat"))
    machine = Machine(chart)
    for _ in range(2):  # the second send of a name takes a shorter way
        with pytest.warns(FsmWarning, match="'buy' has a field called 'type'") as warnings:
            assert machine.send("buy", type="hat") == ("buy", "hat")
        assert [warning.filename for warning in warnings] == [__file__]
    for slip in (lambda: machine.send("relay"), lambda: Event("buy", type="hat")):
        with pytest.warns(FsmWarning, match="field called 'type'"):
            slip()


def test_an_expression_warns_if_the_name_of_a_dataclass_event_hides_its_field():
    plan = dataclasses.make_dataclass("Plan", ["type"])
    chart = Chart("shop", {"name": "", "field": ""})
    chart.on(plan, do=["name = event.type", lambda me, event: me.set(field=event.type)])
    with pytest.warns(FsmWarning, match="'Plan' has a field called 'type'"):
        (machine := Machine(chart)).send(plan("gold"))
    assert (machine.data.name, machine.data.field) == ("Plan", "gold")
