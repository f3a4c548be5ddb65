"""The OpenTelemetry observer."""

import asyncio

import pytest
from opentelemetry.sdk.trace import SpanProcessor

from fsm_actors import Chart, Machine, Observer, UsageError, World
from fsm_actors.api.world import kernel_of
from tests.telemetry import Collected


def observed(seen, **options):
    world = World(headless=True, **options)
    world.observe(seen.observer)
    return world


@pytest.mark.asyncio
async def test_a_request_is_one_trace_through_actors_handlers_and_tasks():
    seen, order, bank = Collected(), Chart("order"), Chart("bank")
    order.state("open").on("pay", to="paying")
    order.state("paid").on_enter(lambda me: seen.tracer.start_span("receipt").end())

    @order.state("paying").task(done="paid")
    async def charge(me):
        await me.ask("bank", "debit")

    @bank.handle("debit")
    async def debit(me):
        with seen.tracer.start_as_current_span("sql"):
            await me.sleep(1)

    async with observed(seen) as world:
        world.spawn(bank, "bank")
        for name in "ab":
            ref = world.spawn(order, name)
            with seen.tracer.start_as_current_span(name):
                ref.send_nowait("pay")
        await world.run(3)
    assert seen.lineage("sql") == [
        [one, "order pay", "order charge", "bank debit", "bank debit", "sql"] for one in "ab"
    ]
    assert seen.lineage("receipt") == [[one, "order pay", "order task.done", "receipt"] for one in "ab"]
    assert not seen.errors()


def test_each_step_has_one_span_and_a_rule_that_is_asked_in_vain_has_none():
    states = {
        "a": {"on": {"go": {"to": "b", "do": "emit('next')"}, "shy": {"when": "false"}}, "defer": "later"},
        "b": {"on": {"next": "c"}, "defer": "later"},
        "c": {"always": "d", "defer": "later"},
        "d": {"on": {"later": {"push": "e"}}, "poll": {"when": "now > 3", "to": "f"}},
        "e": {"after": {"1s": {"pop": True}}},
        "f": {"final": True},
    }
    seen, steps = Collected(), []
    with observed(seen, timing="exact") as world:
        world.observe(type("Steps", (Observer,), {"on_step": lambda _, step: steps.append(step)})())
        ref = world.spawn(Chart.from_dict({"chart": "c", "states": states}), "one")
        for event in ("later", "shy", "strange", "go"):
            ref.send_nowait(event)
        world.step(seconds=5)
    outcomes = [(span.name, span.attributes["fsm_actors.outcome"]) for span in seen.spans]
    assert outcomes == [
        *[("c start", "taken"), ("c later", "deferred"), ("c shy", "declined"), *[("unhandled", "unhandled")] * 2],
        *((f"c {trigger}", "taken") for trigger in ("go", "next", "always", "later", "after", "poll", "stop")),
    ]
    taken = [span.attributes for span in seen.spans if span.attributes["fsm_actors.outcome"] == "taken"]
    for key in ("exited", "paused", "entered", "resumed", "states"):
        assert [one.get(f"fsm_actors.{key}", ()) for one in taken] == [getattr(step, key) for step in steps]
    assert {span.attributes["fsm_actors.actor"] for span in seen.spans} == {"one"}


@pytest.mark.asyncio
@pytest.mark.parametrize("caught", [False, True])
@pytest.mark.parametrize("place", ["guard", "enter", "handler", "task", "update", "loop"])
async def test_an_error_is_recorded_once(place, caught):
    async def broken(me):
        return 1 / 0

    seen, chart = Collected(), Chart("c")
    a, b = chart.state("a"), chart.state("b")
    a.handle("go")(broken) if place == "handler" else a.on("go", to=b, when="1 / 0" if place == "guard" else "true")
    adding = {"enter": (b.on_enter, lambda: 1 / 0), "update": (b.on_update, lambda: 1 / 0), "task": (b.task, broken)}
    if place in adding:
        adding[place][0](adding[place][1])
    if place == "loop":
        chart._chart.max_steps = 5
        b.always(to=b)
    if caught:
        chart.on("error.execution", do=lambda: None)
    async with observed(seen) as world:
        world.spawn(chart, on_error="stop").send_nowait("go")
        await world.run(ticks=1)
    unspanned = "c error.execution" if caught and place == "update" else "error"
    name = {"guard": "c go", "enter": "c go", "handler": "c broken", "task": "c broken"}.get(place, unspanned)
    assert seen.errors() == [(name, "fsm_actors.errors.Livelock" if place == "loop" else "ZeroDivisionError")]


@pytest.mark.asyncio
async def test_a_cancelled_task_is_no_error():
    seen, chart = Collected(), Chart("c")

    @chart.state("a").task
    async def wait(me):
        await me.sleep(100)

    async with observed(seen) as world:
        world.spawn(chart)
        await world.run(1)
    assert [span.attributes["fsm_actors.outcome"] for span in seen.spans if span.name == "c wait"] == ["cancelled"]
    assert not seen.errors()


@pytest.mark.parametrize("payloads", [False, True])
def test_payloads_are_left_out_unless_asked_for(payloads):
    seen, chart = Collected(payloads=payloads), Chart("c")
    chart.on("pay", do=lambda: None)
    machine = Machine(chart, observer=seen.observer)
    for event in ("pay", "other"):
        machine.send(event, card="secret", long="x" * 10_000)
    assert ["secret" in span.to_json() for span in seen.spans] == [False, payloads, payloads]
    assert all(len(span.to_json()) < 6000 for span in seen.spans)


def test_metrics_have_only_the_attributes_that_the_chart_spells():
    seen, chart = Collected(), Chart("c")
    chart.state("a").on("order.*", do=lambda: None).after(0.25, to="b")
    chart.state("b").every(1.5, do=lambda: None)
    with observed(seen, rate=1, timing="tick") as world:
        for ref in [world.spawn(chart) for _ in range(3)]:
            for number in range(5):
                ref.send_nowait(f"order.{number}")
        world.step(4)
        durations = {labels: point.count for labels, point in seen.points("handler.duration").items()}
        assert durations == {"c step start": 3, "c step order.*": 15, "c step after": 3, "c step every": 6}
        assert [(key, one.count, one.max) for key, one in seen.points("mailbox.depth").items()] == [("c", 15, 5)]
        lateness = {labels: (point.min, point.max) for labels, point in seen.points("timer.lateness").items()}
        assert lateness == {"c after": (0.75, 0.75), "c every": (0, 0.5)}


def test_a_lone_timer_is_measured_too():
    seen, chart = Collected(), Chart("c")
    chart.state("a").after(10.5, to="a")
    with observed(seen, rate=1, timing="tick") as world:
        world.spawn(chart)
        world.step(110)
        assert seen.points("timer.lateness")["c after"].sum == 5


@pytest.mark.asyncio
@pytest.mark.parametrize("timing", ["tick", "exact"])
async def test_a_stalled_event_loop_makes_a_timer_late(timing, monkeypatch):
    seen, chart, loop = Collected(), Chart("c"), asyncio.get_running_loop()
    chart.state("a").after(100, to="b")
    chart.state("b")
    async with World(0.01, timing=timing) as world:
        world.observe(seen.observer)
        ref = world.spawn(chart)
        monkeypatch.setattr(loop, "time", lambda real=loop.time: real() + 350)
        await ref.wait_for("b")
    assert 250 <= seen.points("timer.lateness")["c after"].max < 300


def test_a_broken_span_processor_hurts_no_actor():
    class Broken(SpanProcessor):
        def on_end(self, span):
            raise OSError

    seen, chart = Collected(), Chart("c")
    seen.provider.add_span_processor(Broken())
    chart.handle("sum")(lambda: 4)
    assert Machine(chart, observer=seen.observer).send("sum") == 4


def test_the_observer_can_come_and_go_and_a_rewind_leaves_that_alone():
    seen, chart = Collected(), Chart("c")
    chart.on("go", do=lambda: None)
    with World(headless=True) as world:
        ref, mark = world.spawn(chart), world.checkpoint()
        remove = world.observe(seen.observer)
        with pytest.raises(UsageError, match="keep one"):
            world.observe(Collected().observer)
        world.rewind(mark)
        for _ in range(2):
            with seen.tracer.start_as_current_span("request"):
                ref.send_nowait("go")
            world.settle()
            remove()
        assert seen.lineage("c go") == [["request", "c go"]]
        assert not kernel_of(world).post.carrying
