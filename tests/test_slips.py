"""The slips that newcomers make get an error that says what to do, and never pass in silence."""

import logging
import warnings
from dataclasses import dataclass, field

import pytest

from fsm_actors import (
    Chart,
    ChartError,
    DataError,
    FsmWarning,
    Machine,
    Observer,
    SnapshotError,
    UnknownName,
    UsageError,
    World,
    transient,
)


@dataclass
class Bag:
    hp: int = 10
    items: list = field(default_factory=list)
    index: dict = transient(default_factory=dict)


@pytest.fixture
def chart():
    chart = Chart("bag", data=Bag)
    chart.state("shut")
    chart.state("open")
    return chart


def test_entities_made_from_one_mapping_share_no_container(chart):
    given = {"items": [["rope"]], "index": {}}
    first, second = Machine(chart, given), Machine(chart, given)
    first.data.items[0].append("lamp")
    assert second.data.items == given["items"] == [["rope"]]
    assert first.data.index is given["index"]
    second.set(items=first.data.items)
    assert second.data.items == first.data.items and second.data.items is not first.data.items


def test_a_container_that_is_too_deep_to_copy_is_refused(chart):
    items = []
    for _ in range(5000):
        items = [items]
    with pytest.raises(DataError, match="nested too deeply"):
        Machine(chart, {"items": items})


async def ready(me):
    return False


@pytest.mark.parametrize("word", ["when", "do"])
def test_a_lambda_cannot_hide_an_async_call(chart, word):
    chart["shut"].on("go", to="open", **{word: lambda me: ready(me)})
    machine = Machine(chart)
    with pytest.raises(UsageError, match="async handler"):
        machine.send("go")
    assert machine.is_in("shut" if word == "when" else "open")


@pytest.mark.parametrize(
    ("effect", "advice"),
    [
        (lambda me, event: event.damge, "'hit' has no field 'damge'.*did you mean 'damage'"),
        ("hp -= event.damge", "'hit' has no field 'damge'.*did you mean 'damage'"),
        (lambda me: me.hp, "write me.data.hp"),
        (lambda event: event.damage, "first parameter is `me`"),
    ],
)
def test_a_missing_attribute_says_what_was_meant(chart, effect, advice):
    chart.on("hit", do=effect)
    with pytest.raises(AttributeError, match=advice):
        Machine(chart).send("hit", damage=3)


def test_other_libraries_ways_of_writing_a_rule(chart):
    with pytest.raises(ChartError, match="did you mean 'when'"):
        chart.on("go", guard="hp > 0")
    with pytest.raises(ChartError, match="no decorator"):
        chart.on("go")(print)
    with pytest.raises(ChartError, match="this is a scenario"):
        Chart.from_dict({"rate": 60, "actors": []})


@pytest.mark.parametrize(
    ("slip", "error", "advice"),
    [
        (lambda world: world.observe(print), UsageError, "subclass of Observer"),
        (lambda world: world.observe(Observer), UsageError, "an instance"),
        (lambda world: world.select("shut"), UnknownName, r"select\(state='shut'\)"),
        (lambda world: world.step("5s"), UsageError, "seconds='5s'"),
        (lambda world: world["ghost"], UnknownName, "keep its reference"),
        (list, TypeError, "not iterable"),
    ],
)
def test_slips_with_a_world(chart, slip, error, advice):
    with World(headless=True) as world:
        ref = world.spawn(chart)
        with pytest.raises(error, match=advice):
            slip(world)
    assert ref.reason == "shutdown"


def test_a_live_world_needs_async_with():
    with pytest.raises(UsageError, match="async with"), World():
        pass


@pytest.mark.parametrize(
    ("effect", "advice"),
    [
        (lambda me: me.send_after(me.ref, 3, "ring"), "delay comes first"),
        (lambda me: me.send(me.sender, "ok"), "return a reply"),
        (lambda me: me.spawn(me.ref.chart, {"hp": 3}), "write data="),
    ],
)
def test_slips_with_mail(chart, effect, advice):
    chart.on("go", do=effect)
    world = World(headless=True)
    world.spawn(chart).send_nowait("go")
    with pytest.raises(UsageError, match=advice):
        world.settle()


def test_standard_logging_gets_the_exception_itself(chart, caplog):
    chart.on("go", do=lambda: 1 / 0)
    world = World(headless=True)
    world.spawn(chart, "b", on_error="stop").send_nowait("go")
    with caplog.at_level(logging.ERROR, "fsm_actors"):
        world.settle()
    [record] = caplog.records
    assert record.getMessage() == "actor failed actor='b' state='shut' tick=0"
    assert record.exc_info[0] is ZeroDivisionError


def test_a_trace_refuses_a_name_that_it_has_not_seen():
    from fsm_actors.testing import Trace

    trace = Trace()
    Machine(Chart("dispatcher"), observer=trace)
    assert str(trace) == "0s dispatcher: start -> /"
    with pytest.raises(UnknownName, match="did you mean 'dispatcher'"):
        trace.entered("dispatch")


def test_a_snapshot_of_a_closed_world_warns_that_it_is_empty():
    with World(headless=True) as world:
        world.spawn(Chart("pump"))
    with pytest.warns(FsmWarning, match="this world is closed"):
        assert world.snapshot()["actors"] == []


def test_two_charts_of_one_name_are_not_confused_in_a_restore():
    charts = [Chart("pump", {"n": 0}).every(1, do=f"n += {step}") for step in (1, 100)]
    world = World(headless=True)
    for chart in charts:
        world.spawn(chart)
    with pytest.warns(FsmWarning, match="different charts that are all called 'pump'"):
        saved = world.snapshot()
    with pytest.raises(SnapshotError, match="several of the charts are called 'pump'"):
        World.restore(saved, charts, headless=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda chart, step: chart.on("go", do=f"n += {step}"),
        lambda chart, step: chart.on(f"go{step}", do="n += 1"),
        lambda chart, step: chart.on_update(lambda me: setattr(me.data, "n", step)),
        lambda chart, step: chart.after(step, do="n += 1"),
    ],
)
def test_a_snapshot_warns_only_while_namesakes_differ(make):
    first, twin, other = charts = [Chart("pump", {"n": 0}) for _ in range(3)]
    for chart, step in zip(charts, (1, 1, 2), strict=True):
        make(chart, step)
    world = World(headless=True)
    world.spawn(first), world.spawn(twin)
    with warnings.catch_warnings(action="error"):
        world.snapshot()
        world.spawn(other)
        with pytest.raises(FsmWarning, match="different charts that are all called 'pump'"):
            world.snapshot()
        world.reload(other)
        world.snapshot()


def test_charts_of_one_name_are_told_apart_by_their_states():
    def charts(**data):
        return [Chart.from_dict({"chart": "unit", "data": data, "states": {name: {}}}) for name in ("red", "blue")]

    world = World(headless=True)
    for chart in charts():
        world.spawn(chart)
    for given in (charts(), charts()[::-1], charts(new_field=1)):
        restored = World.restore(world.snapshot(), given, headless=True, fallback=True)
        assert [ref.states for ref in restored.actors] == [["red"], ["blue"]]


@pytest.mark.parametrize(
    "marked", [{"data": {"socket": transient()}}, {"data": {"socket": None}, "transient": ["socket"]}]
)
def test_data_from_a_mapping_can_have_transient_fields(marked):
    digests = set()
    for socket in (None, object()):
        world = World(headless=True)
        assert world.spawn(Chart("link", **marked), data={"socket": socket}) in world
        digests.add(world.digest())
    assert len(digests) == 1


def test_a_state_takes_no_stray_attribute(chart):
    with pytest.raises(AttributeError):
        chart.initial = "open"


@pytest.mark.parametrize(
    ("state", "advice"),
    [
        ({"on": {"hit": "hp -= 1"}}, r"write \{do: hp -= 1\}"),
        ({"on": {"back": "pop"}}, r"write \{pop: true\}"),
        ({"after": "3s"}, r"\{3s: idle\}"),
        ({"enter": "emit(ready_now)"}, "goes in quotes"),
        ({"enter": "send('hit')"}, r"send\(to, event\)"),
        ({"enter": "data.hp -= 1"}, "its name alone"),
        ({"poll": {"when": "time_in_state > 2s"}}, "a number of seconds"),
    ],
)
def test_slips_in_a_file(state, advice):
    with pytest.raises(ChartError, match=advice):
        Chart.from_dict({"data": {"hp": 1}, "states": {"a": state}})


def test_what_measure_draws_is_not_recorded(tmp_path, monkeypatch):
    from typer.testing import CliRunner

    from fsm_actors.cli import app

    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text("states: {a: {}}")
    (tmp_path / "r.py").write_text("def measure(world):\n    return {'draw': world.random.random()}")
    (tmp_path / "s.yaml").write_text("{python: r.py, actors: [{chart: c.yaml}]}")

    def run(*flags):
        return CliRunner().invoke(app, ["run", "s.yaml", "--json", *flags], catch_exceptions=False).stdout

    run("--until", "1s", "--record", "r.db")
    assert run("--until", "2s", "--resume", "r.db") == run("--until", "2s") != ""
