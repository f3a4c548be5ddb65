"""Moves with `args`, which give a visit of an included chart data of its own, and `host`."""

from dataclasses import dataclass, field
from enum import StrEnum
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from fsm_actors import (
    Chart,
    ChartError,
    DataError,
    IllegalTransition,
    Machine,
    SnapshotError,
    StackOverflow,
    UsageError,
    limits,
    load,
)

WALK = """
data: {target: 0, steps: 0, trail: []}
enter: note('enter', target)
exit: note('exit', target)
on:
  step: {do: [steps += 1, trail.append(steps)]}
  arrive: {pop: true, do: "note('arrived', target)"}
states: {walking: {}, resting: {}}
"""
HOST = """
data: {home: 9}
on:
  call: {push: go, args: {target: event.at}}
  jump: {to: go, args: {target: event.at}, do: "note('effect', go.target)"}
  plain: {push: go}
  dodge: {push: dodging}
  rest: idle
states:
  idle: {}
  dodging: {on: {back: {pop: true}}}
  go: {include: {chart: walk}}
"""


@pytest.fixture
def walker(start):
    def make(walk=WALK, host=HOST, **bindings):
        return start(start.chart(host, walk=start.chart(walk, **bindings), **bindings), marks=False)

    return make


def test_an_interrupted_visit_keeps_its_data(walker):
    m = walker()
    assert m.send("call", at=1) == "enter:1"
    m.send("step dodge")
    assert (m.data.go.target, m.data.go.steps) == (1, 1)  # a paused visit is still living
    m.send("call", at=2)
    assert (m.data.go.target, m.data.go.steps, m.data.go.trail) == (2, 0, [])
    assert m.send("arrive") == "exit:2 arrived:2"
    assert (m.leaves, m.data.go.target) == ("dodging", 1)
    m.send("back step")
    assert (m.leaves, m.data.go.target, m.data.go.trail) == ("walking", 1, [1, 2])


def test_a_push_with_args_interrupts_its_own_target_and_one_without_does_not(walker):
    m = walker()
    m.send("call", at=1)
    assert m.send("plain") == "" and m.unhandled == 1
    assert m.send("call", at=2) == "enter:2"
    assert m.stacks == {"/": [["idle"], ["go/walking"]]}


def test_args_never_change_the_ordinary_data_which_a_visit_without_them_uses(walker):
    m = walker()
    ordinary = m.data.go
    m.set(**{"go.target": 7, "go.steps": 5})
    m.send("call", at=1)
    assert m.data.go.steps == 0
    m.send("step dodge plain step")
    assert m.data.go is ordinary and (ordinary.target, ordinary.steps) == (7, 6)
    assert m.send("rest") == "exit:7 exit:1"
    assert m.data.go is ordinary and m.machine._me.calls is None


def test_args_are_read_before_anything_exits_and_effects_see_the_visit_that_is_left(walker):
    again = HOST.replace("  rest: idle", "  again: {to: go, args: {target: go.target + go.steps}}")
    m = walker(WALK.replace("exit: note('exit', target)", "exit: [steps = 100, \"note('exit', target)\"]"), again)
    assert m.send("jump", at=1) == "effect:0 enter:1"
    assert m.send("jump", at=2) == "exit:1 effect:1 enter:2"
    assert m.send("step again") == "exit:2 enter:3"


def test_each_frame_exits_with_its_own_data_and_the_end_leaves_the_ordinary_data(walker):
    m = walker(host=HOST.replace("  rest: idle", "  end: {do: stop()}"))
    for at in (1, 2, 3):
        m.send("call", at=at)
    assert m.send("end") == "exit:3 exit:2 exit:1"
    assert m.finished and m.data.go.target == 0


def test_paused_hooks_and_timers_belong_to_their_visit(walker):
    m = walker("data: {target: 0}\npaused: note('waits', target)\nafter: {target: {do: \"note('late', target)\"}}")
    m.send("call", at=2)
    m.tick()
    m.send("call", at=1)
    assert m.tick() == "late:1 waits:2"
    m.send("dodge")
    assert m.tick() == "waits:2 waits:1"
    assert m.data.go.target == 1


def test_a_deferred_event_is_heard_by_the_visit_that_is_active_when_it_is_let_go(walker):
    m = walker("data: {target: 0}\ndefer: ask\non: {ask: {when: target == 2, do: \"note('asked', target)\"}}")
    m.send("call", at=1)
    m.send("ask")
    assert m.send("call", at=2) == "asked:2"


def test_fresh_data_starts_from_the_data_of_the_include_and_shares_no_container(start):
    walk = Chart("walk", {"speed": 1.0, "route": None, "marks": [], "seen": []})
    walk.on("step", do="route.append(0); marks.append(0); seen.append(0)")
    host = Chart("host", {"route": [1]})
    host.state("idle")
    go = host.include(walk, data={"speed": 2, "seen": [5]})
    host.on("call", push=go, args={"route": "route", "marks": [3]})
    m = start(host, {"walk.speed": 3})
    m.send("call step call")
    assert (m.data.walk.speed, m.data.walk.route, m.data.walk.marks, m.data.walk.seen) == (2.0, [1], [3], [5])


def test_set_and_age_follow_the_visit(walker):
    m = walker(WALK.replace("on:\n", "on:\n  age: {do: \"note(age('target'), age('steps'))\"}\n", 1))
    m.tick()
    m.send("call", at=1)
    m.tick()
    m.set(**{"go.steps": 4})
    m.tick()
    m.send("call", at=2)
    assert m.send("age") == "0.0:3.0"
    m.send("dodge plain")
    assert m.send("age") == "3.0:3.0"
    m.send("rest")
    assert m.data.go.steps == 0


@pytest.mark.parametrize("itself", ["/", "count"])
def test_a_chart_calls_itself_up_to_the_limit_of_the_stack(start, itself):
    count = {
        "chart": "count",
        "data": {"n": 0},
        "states": {
            "deeper": {
                "always": [{"when": "n > 0", "to": "waiting"}, {"pop": True, "result": "back"}],
            },
            "waiting": {
                "enter": "emit('down')",
                "on": {
                    "down": {"push": itself, "args": {"n": "n - 1"}},
                    "back": {"do": "host.sum += n", "pop": True, "result": "back"},
                },
            },
        },
    }
    host = Chart("host", {"sum": 0}, max_frames=6)
    host.state("idle").on("sum", push="adder", args={"n": "event.n"})
    host.include(Chart.from_dict(count), "adder")
    m = start(host)
    m.send("sum", n=5)
    assert (m.leaves, m.data.sum, m.stacks) == ("idle", 15, {})
    with pytest.raises(StackOverflow, match="limit of 6 frames"):
        m.send("sum", n=6)
    assert m.data.adder.n == 1
    with pytest.raises(ChartError, match="only an included chart can call itself"):
        Machine(Chart.from_dict(count))


def test_code_passes_values_and_a_bad_one_raises_at_its_line(start):
    walk = Chart("walk", {"target": 0, "name": ""})
    walk.handle("nested")(lambda me: me.push(walk, args={"target": me.data.target + 1}))
    host = Chart("host")
    idle, go = host.state("idle"), host.include(walk)
    host.handle("push")(lambda me, event: me.push(go, args=event.args))
    host.handle("idle")(lambda me: me.goto(idle, args={}))
    host.on("goto", do=lambda me: me.goto("walk", args={"name": "target"}))
    host.on("text", do="push('walk', args={'target': event.at})")
    m = start(host)
    m.send("push", args={"target": 1})
    m.send("nested")
    assert (m.data.walk.target, len(m.stacks["/"])) == (2, 2)
    m.send("text", at=5)
    assert m.data.walk.target == 5
    m.send("goto")
    assert (m.data.walk.target, m.data.walk.name, m.stacks) == (0, "target", {})
    for args, message in (({"targte": 1}, "did you mean 'target'"), ({"target": "x"}, "takes int"), (3, "a mapping")):
        with pytest.raises(DataError, match=message):
            m.send("push", args=args)
    with pytest.raises(IllegalTransition, match="'idle' is none"):
        m.send("idle")
    entries = len(m.machine._me.program.entries)
    for _ in range(3):
        m.send("goto")
    assert len(m.machine._me.program.entries) == entries


def test_a_rule_whose_args_raise_moves_nothing_and_does_not_loop(walker):
    m = walker(host=HOST + "always: {when: home == 0, push: go, args: {target: 1 // home}}")
    with pytest.raises(AttributeError, match="no field 'at'") as raised:
        m.send("jump")
    assert "in the argument `event.at`" in raised.value.__notes__[0]
    with pytest.raises(DataError, match="takes int"):
        m.send("call", at="far")
    with pytest.raises(ZeroDivisionError):
        m.set(home=0)
    assert (m.leaves, m.seen(), m.stacks, m.unhandled) == ("idle", "", {}, 0)


def test_a_state_inside_an_include_can_be_the_target(walker):
    m = walker(host=HOST.replace("call: {push: go,", "call: {push: go/resting,"))
    assert m.send("call", at=4) == "enter:4" and m.leaves == "resting"


@pytest.mark.parametrize(
    "rule, message",
    [
        ("{push: go, args: {targte: 1}}", "'go' takes no argument 'targte'; did you mean 'target'"),
        ("{push: go, args: {target: hoem}}", "the name 'hoem' is unknown; did you mean 'home'"),
        ("{push: go, args: {target: 1.5}}", "the field 'target' takes int"),
        ("{push: go, args: {target: \"'far'\"}}", "the field 'target' takes int"),
        ("{push: go, args: {trail: [home, 1]}}", "'home' would be plain text"),
        ("{push: go, args: [1]}", "fields and their values"),
        ("{to: idle, args: {}}", "`args` go to an included chart, and 'idle' is none"),
        ("{pop: true, args: {}}", "`args` go with `to` or `push`"),
        ("{do: \"push('go', args={'targte': 1})\"}", "takes no argument 'targte'"),
    ],
)
def test_a_faulty_call_is_an_error_at_its_line(tmp_path, rule, message):
    (tmp_path / "walk.yaml").write_text(WALK)
    (tmp_path / "host.yaml").write_text(HOST.replace("{chart: walk}", "walk.yaml").replace("idle\n", f"{rule}\n", 1))
    with pytest.raises(ChartError, match=message) as raised:
        load(tmp_path / "host.yaml", {"note": print})
    assert [(fault.where.file[-9:], fault.where.line) for fault in raised.value.faults] == [("host.yaml", 8)]


def test_a_move_that_stays_inside_or_calls_two_charts_has_no_args():
    inner = Chart("inner", {"n": 0})
    inner.state("a").on("x", to=inner.state("b"), args={"n": 1})
    host = Chart("host")
    host.include(inner)
    with pytest.raises(ChartError, match="stays inside it"):
        Machine(host)
    host, plain = Chart("host"), Chart("plain", {"n": 0})
    both = host.state("both", parallel=True)
    host.on("x", to=[both.include(plain, "a"), both.include(plain, "b")], args={})
    with pytest.raises(ChartError, match="cannot go to both 'both/a' and 'both/b'"):
        Machine(host)


@dataclass
class Errand:
    target: int
    notes: list = field(default_factory=list)

    def __post_init__(self):
        assert self.target > 0


class Checked(BaseModel):
    target: int
    notes: list = []


@pytest.mark.parametrize("kind", [Errand, Checked])
def test_a_field_with_no_default_is_an_argument_that_each_call_must_give(kind):
    def host(**rule):
        chart = Chart("host")
        chart.state("idle").on("call", push="errand", args={"target": 3}).on("other", **rule)
        chart.include(Chart("errand", kind))
        return chart

    machine = Machine(chart := host())
    assert machine.data.errand.target is None
    machine.send("call")
    assert Machine.restore(chart, machine.snapshot()).data.errand == kind(target=3)
    for rule in ({"to": "errand", "args": {"notes": []}}, {"to": "errand"}):
        with pytest.raises(ChartError, match="'errand' needs the argument 'target'") as raised:
            Machine(host(**rule))
        assert raised.value.faults[0].where.file == __file__
    with pytest.raises(DataError, match="needs the argument 'target'"):
        Machine(host(do=lambda me: me.push("errand", args={}))).send("other")


def test_a_chart_stands_for_its_only_include_and_a_member_of_an_enum_for_itself():
    pace = StrEnum("Pace", ["walk", "run"])
    walk = Chart("walk", {"pace": pace.walk})

    def machine_with(*names):
        host = Chart("host")
        host.state("idle").on("x", push=walk, args={"pace": pace.run})
        for name in names:
            host.include(walk, name)
        return Machine(host)

    (machine := machine_with("go")).send("x")
    assert machine.data.go.pace is pace.run
    for names, message in (((), "`include` it first"), (("go", "again"), "is included as 'go', 'again'")):
        with pytest.raises(ChartError, match=message):
            machine_with(*names)


def test_data_that_the_host_replaces_stays_with_the_visit_and_data_that_it_holds_cannot_be_saved():
    chart = Chart("host", {"kept": None}).on("back", pop=True)
    chart.state("idle")
    chart.on("call", push=chart.include(Chart("errand", Errand)), args={"target": 1})
    (machine := Machine(chart)).send("call")
    machine.data.errand = Errand(5)
    assert Machine.restore(chart, machine.snapshot()).data.errand == Errand(5)
    machine.data.kept = machine.data.errand
    machine.send("call")
    with pytest.raises(SnapshotError, match="something else holds that very object"):
        machine.snapshot()
    machine.send("back")
    assert machine.data.errand == Errand(5)


def test_expressions_cannot_fill_the_stack_with_more_data_than_one_machine_may_hold(monkeypatch):
    monkeypatch.setattr(limits, "DATA_SIZE", 100_000)
    chart = Chart("host", {"big": list(range(30_000))})
    chart.state("idle")
    chart.on("call", push=chart.include(Chart("keeper", {"items": []})), args={"items": "big"})
    machine = Machine(chart)
    with pytest.raises(DataError, match="cannot fill a machine's data"):
        for _ in range(5):
            machine.send("call")
    assert len(machine.stacks["/"]) == 2


def test_host_is_the_data_of_the_visit_around(start):
    inner = Chart("inner", {"n": 0})
    inner.on("look", do=["host.seen.append([n, host.n, host.host.n])", "me.host.host.n += 1"])
    inner.handle("ask")(lambda me: me.host.n)
    middle = Chart("middle", {"n": 0, "seen": []})
    middle.state("idle").on("call", push=middle.include(inner), args={"n": "n * 10"})
    top = Chart("top", {"n": 100})
    top.state("idle")
    top.on("go", push=top.include(middle), args={"n": "event.n"}).handle("mine")(lambda me: me.host)
    m = start(top)
    for n in (1, 2):
        m.send("go", n=n)
        m.send("call look ask")
        assert (m.data.middle.seen, m.reply) == ([[10 * n, n, 99 + n]], n)
    with pytest.raises(UsageError, match="'top' has none"):
        m.send("mine")


def test_a_field_a_binding_or_a_condition_called_host_keeps_its_meaning():
    def answer(expression, data=None, **words):
        inner = Chart("inner", {"out": None, **(data or {})}, **words).on("x", do=f"out = {expression}")
        outer = Chart("outer", {"name": "outer"})
        outer.include(inner)
        (machine := Machine(outer)).send("x")
        return machine.data.inner.out

    named = SimpleNamespace(name="own")
    assert answer("host.name") == "outer"
    assert answer("[host.name, me.host.name]", {"host": named}) == ["own", "outer"]
    assert answer("[host.name, me.host.name]", bindings={"host": named}) == ["own", "outer"]
    assert answer("host", conditions={"host": "1 < 2"}) is True
    for expression, message in (("host.nmae", "did you mean 'name'"), ("host", "as in host.x"), ("me.host", "whole")):
        with pytest.raises(ChartError, match=message):
            answer(expression)


def test_a_chart_that_names_a_host_loads_but_does_not_run_by_itself():
    chart = Chart.from_dict({"chart": "part", "conditions": {"hurt": "host.hp < 3"}, "on": {"x": {"when": "hurt"}}})
    with pytest.raises(ChartError, match="'part' runs by itself; include it"):
        Machine(chart)
    whole = Chart("whole", {"hp": 1})
    whole.include(chart)
    assert Machine(whole).explain("x").outcome == "taken"
