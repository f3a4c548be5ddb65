"""The Python builder: callbacks, `bind`, faults and freezing."""

import copy
import functools
import inspect
import pickle

import pytest

from fsm_actors import Chart, ChartError, Machine, UsageError, World


def test_callbacks_may_leave_off_trailing_parameters(start):
    class Callable:
        def __call__(self, me, event):
            start.note("object", event.n)

    chart = Chart("arity")
    effects = [
        lambda: start.note("none"),
        lambda me: start.note(me.now),
        lambda me, event: start.note(event.n),
        lambda me, bound=5: start.note(bound),
        lambda *all: start.note(len(all)),
        functools.partial(lambda word, me: start.note(word), "partial"),
        Callable(),
    ]
    chart.state("a").on(["x", "y"], do=effects)
    assert start(chart).send("y", n=1) == "none 0.0 1 5 2 partial object:1"


def test_decorators_give_the_function_back():
    state = Chart("chart").state("a")
    assert state.on_enter(print) is state.on_exit(order=1)(print) is state.handle("x")(print) is print


def test_bind_takes_hooks_and_handlers_from_a_class_or_an_instance(start):
    class Behaviour:
        def __init__(self, label="default"):
            self.label = label

        def on_enter(self):
            start.note(self.label)

        def on_update(self, me, dt):
            start.note(dt)

        def on_poke(self, me, event):
            me.goto("b")
            return event.n

    chart = Chart("bound")
    chart.state("a").bind(Behaviour), chart.state("b").bind(Behaviour("mine"))
    assert start(chart, marks=False).started == "default"
    assert (start.tick(2), start.send("poke", n=4), start.reply) == ("2.0", "mine", 4)


async def coroutine(me):
    pass


class Misspelt:
    def on_updte(self):
        pass


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda chart, a: chart.state("a"), "already|twice|two"),
        (lambda chart, a: chart.state("x/y"), "name"),
        (lambda chart, a: chart.state("p", parallel=True), "no regions"),
        (lambda chart, a: chart.state("f", final=True).state("child"), "cannot be final"),
        (lambda chart, a: chart.state("p", parallel=True).state("f", final=True), "is a region"),
        (lambda chart, a: chart.state("h", history="depe"), "did you mean 'deep'"),
        (lambda chart, a: chart.state("h", history="deep").on("x"), "never active"),
        (lambda chart, a: chart.state("d", default=a), "no history"),
        (lambda chart, a: a.on("x", too="b"), "did you mean 'to'"),
        (lambda chart, a: a.on("x", to="b", pop=True), "not both"),
        (lambda chart, a: a.on("x", to=3), "not a state"),
        (lambda chart, a: a.on("x", to=[]), "names no state"),
        (lambda chart, a: a.on("x", to=chart), "chart itself"),
        (lambda chart, a: a.on("x", to=["a", "b"]), "different regions"),
        (lambda chart, a: a.on("x", to=Chart("other").state("b")), "chart 'other'"),
        (lambda chart, a: a.on("x", to="b", within="b"), "around it"),
        (lambda chart, a: a.on("x", result="r"), "goes with `pop`"),
        (lambda chart, a: a.on("x", reenter=True), "add a target"),
        (lambda chart, a: a.on("x", priority="high"), "priority"),
        (lambda chart, a: a.on("x", when=True), "function or an expression"),
        (lambda chart, a: a.on("x", when="nonsense"), "nonsense"),
        (lambda chart, a: a.on("x", do=lambda me, event, extra: 0), "extra|takes"),
        (lambda chart, a: a.on("x*"), "no event pattern"),
        (lambda chart, a: a.on([], to="b"), "event"),
        (lambda chart, a: a.after(-1, to="b"), "negative|duration"),
        (lambda chart, a: a.after("2 sek", to="b"), "2 sek"),
        (lambda chart, a: a.every(0), "use `poll`"),
        (lambda chart, a: a.gather(to="b"), "needs the `events`"),
        (lambda chart, a: a.handle(print), "needs an event"),
        (lambda chart, a: a.on_enter(coroutine), "is async"),
        (lambda chart, a: a.on_enter(functools.wraps(coroutine)(lambda *given: coroutine(*given))), "is async"),
        (lambda chart, a: a.on_enter(lambda me: (yield)), "has a `yield`"),
        (lambda chart, a: a.task(lambda me: (yield)), "has a `yield`"),
        (lambda chart, a: a.on_enter(print, order="last"), "order"),
        (lambda chart, a: a.handle("x")(coroutine), "spawn the chart in a World"),
        (lambda chart, a: a.task(lambda me: me.sleep(1)), "spawn the chart in a World"),
        (lambda chart, a: a.bind(Misspelt), "on_update"),
        (lambda chart, a: a.bind(object()), "no method"),
    ],
)
def test_a_fault_names_its_cause_and_the_line_that_made_it(fault, cause):
    chart = Chart("faulty")
    a, _ = chart.state("a"), chart.state("b")
    with pytest.raises(ChartError, match=cause) as caught:
        fault(chart, a)
        Machine(chart)
    assert (caught.value.file, caught.value.line) == (__file__, fault.__code__.co_firstlineno)


def test_all_faults_are_reported_together_and_can_then_be_mended():
    chart = Chart("faulty")
    line = inspect.currentframe().f_lineno
    chart.state("a").on("x", to="b")
    chart.state("c").on("x", to="d")
    with pytest.raises(ChartError) as caught:
        Machine(chart)
    assert [fault.where.line for fault in caught.value.faults] == [line + 1, line + 2]
    chart.state("b"), chart.state("d")
    assert Machine(chart).states == ["a"]


@pytest.mark.parametrize("use", [Machine, lambda chart: World(headless=True).spawn(chart)])
@pytest.mark.parametrize(
    "edit",
    [
        lambda chart: chart.state("b"),
        lambda chart: chart["a"].on("x"),
        lambda chart: chart["a"].on_enter(print),
        lambda chart: chart["a"].subscribe("x"),
        lambda chart: chart.include(Chart("other")),
    ],
)
def test_a_chart_freezes_at_first_use(use, edit):
    chart = Chart("ice")
    chart.state("a")
    use(chart)
    with pytest.raises(ChartError, match="frozen"):
        edit(chart)


def test_a_chart_with_no_states_still_handles_events():
    chart = Chart("flat")
    chart.handle("ping")(lambda: "pong")
    machine = Machine(chart)
    assert machine.send("ping") == "pong" and not machine.finished


def test_a_machine_needs_a_chart():
    with pytest.raises(UsageError, match=r"load\(path\)"):
        Machine("door.yaml")


@pytest.mark.parametrize("name", ["a\0b", "\ud800", "a\nb", "'''"])
def test_no_character_of_a_name_upsets_the_generated_code(name):
    chart = Chart(name)
    chart.state(name).on(name, to="b")
    chart.state("b")
    machine = Machine(chart)
    machine.send(name)
    assert machine.states == ["b"]


def test_a_copy_of_a_chart_can_be_changed_until_the_chart_is_in_use():
    chart = Chart.from_dict({"chart": "c", "data": {"n": 0}, "states": {"a": {"on": {"x": {"do": "n += 1"}}}}})
    changed, same = copy.deepcopy(chart), copy.deepcopy(chart)
    changed["a"].on("y", do="n += 10")
    for each, total in [(chart, 1), (changed, 11), (same, 1)]:
        machine = Machine(each)
        machine.send("x")
        machine.send("y")
        assert machine.data.n == total and machine.is_in(each["a"])
    assert copy.deepcopy(chart) is chart


def test_what_cannot_be_pickled_or_copied_says_what_to_do():
    chart, world = Chart("c"), World(headless=True)
    chart.on("x", do=lambda: copy.copy(machine))
    machine = Machine(chart)
    for attempt in (lambda: pickle.dumps(machine), lambda: pickle.dumps(world), lambda: copy.deepcopy(world)):
        with pytest.raises(TypeError, match="snapshot"):
            attempt()
    with pytest.raises(UsageError, match="middle of a step"):
        machine.send("x")
