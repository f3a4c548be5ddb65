"""A chart inside a chart: its own data, event names and references."""

from dataclasses import dataclass

import pytest

from fsm_actors import Chart, ChartError, DataError

LAMP = """
    chart: lamp
    data: {watts: 40, uses: 0}
    states:
      dark: {on: {flip: {to: lit, do: "uses += 1; note(event.type, watts)"}}}
      lit:
        on:
          flip: /dark
          blow: {do: "emit('blown', watts=watts)"}
          blown: broken
          dim: {do: set(watts=5)}
          age: {do: note(age('watts'))}
      broken: {final: true}
"""


@pytest.fixture
def room(start):
    chart = Chart("room", {"watts": 1}, parallel=True, bindings={"note": start.note})
    lamp = start.chart(LAMP)
    chart.include(lamp, "desk")
    chart.include(lamp, "floor", {"watts": 100})
    return chart


def test_each_copy_has_its_own_data(start, room):
    start(room, {"desk": {"uses": 7}, "floor.uses": 2}, marks=False)
    assert start.send("flip") == "flip:40 flip:100"
    assert (start.data.watts, start.data.desk.uses, start.data.floor.uses) == (1, 8, 3)


def test_a_prefixed_event_reaches_one_copy_under_its_plain_name(start, room):
    assert start(room, marks=False).send("floor.flip") == "flip:100"
    assert start.states == ["desk/dark", "floor/lit"] and start.is_in("floor/lit")
    start.send("floor.flip")
    assert start.leaves == "dark dark"


def test_what_a_copy_emits_is_prefixed_outside_and_plain_inside(start, room):
    room.state("fuse").on("desk.blown", do="note(event.type, event.watts, watts)")
    room["desk"].done(do="note('done', watts)")
    start(room, marks=False).send("flip")
    assert start.send("desk.blow") == "desk.blown:40:1 done:1"
    assert start.leaves == "broken lit fuse"


def test_set_unset_and_age_reach_into_a_copy(start, room):
    start(room, marks=False).send("flip"), start.tick(2)
    start.send("desk.dim"), start.tick(1)
    assert (start.data.desk.watts, start.data.floor.watts, start.send("age")) == (5, 100, "1.0 3.0")
    start.set(floor={"watts": 9})
    assert (start.data.floor.watts, start.data.floor.uses, start.send("floor.age")) == (9, 1, "0.0")
    start.unset()
    assert (start.data.desk.watts, start.data.floor.watts, start.data.floor.uses) == (40, 100, 0)
    with pytest.raises(DataError, match="watts"):
        start.set(**{"desk.watts": "many"})


@dataclass
class Count:
    n: int = 0


def counter(start):
    chart = Chart("counter", Count)
    even, odd = chart.state("even"), chart.state("odd")
    even.handle("add")(lambda me: me.goto(odd))
    odd.handle("add")(lambda me: me.goto(even))
    odd.on_enter(lambda me: setattr(me.data, "n", me.data.n + 1) or me.emit("odd"))
    chart.handle("ask")(lambda me: start.note(me.is_in(odd), me.data.n))
    return chart


def test_includes_nest_and_python_code_sees_its_own_copy(start):
    pair, top = Chart("pair", Count, parallel=True), Chart("top", parallel=True)
    inner = counter(start)
    pair.include(inner, "x"), pair.include(inner, "y", {"n": 10})
    pair.handle("y.odd")(lambda me, event: start.note(event.type, me.data.n, me.data.y.n) or me.emit("news"))
    top.include(pair, "a", {"n": 5}), top.include(pair, "b", {"x": {"n": 20}})
    top.state("ear").handle("a.*")(lambda me, event: start.note("top", event.type))
    assert start(top, marks=False).send("a.y.add") == "top:a.y.add y.odd:5:11 top:a.y.odd top:a.news"
    assert start.send("ask") == "False:0 True:11 False:20 False:10"


def test_the_event_set_and_results_use_the_copys_names(start):
    part = start.chart("""
        states:
          a: {poll: {events: [key], push: b}, on: {ok: {do: note(event.type)}}}
          b: {gather: {events: [x, y], pop: true, result: ok}}
    """)
    start("{parallel: true, states: {one: {include: part}, two: {include: part}}}", part=part, marks=False)
    start.hold("two.key"), start.tick()
    assert start.leaves == "a b"
    assert start.send("x one.y") == ""
    assert start.send("two.y") == "ok"


def test_data_outlives_a_visit_and_the_outer_chart_can_aim_inside(start):
    chart = Chart("outer")
    inside = chart.include(counter(start))
    inside.on("leave", to=chart.state("away").on("back", to="counter/odd"))
    start(chart, marks=False).send("add leave back")
    assert (start.states, start.data.counter.n) == (["counter/odd"], 2)


def test_a_copy_cannot_name_what_is_outside_it(start):
    inner, outer = Chart("inner"), Chart("outer")
    inner.state("a").on("x", to="elsewhere")
    outer.include(inner), outer.state("elsewhere")
    with pytest.raises(ChartError, match="no state 'elsewhere'"):
        start(outer)


def test_faulty_includes_are_refused(start):
    chart = Chart("outer")
    chart.include(counter(start), data={"m": 1})
    with pytest.raises(ChartError, match="no data field 'm'"):
        start(chart)
    selfish = Chart("selfish")
    with pytest.raises(ChartError, match="itself"):
        selfish.include(selfish)
