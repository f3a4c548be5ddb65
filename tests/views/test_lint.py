import sys
import time
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

import pytest

from fsm_actors import BUBBLE, Chart, load
from fsm_actors.chart.handles import model_of
from fsm_actors.views.lint import lint
from fsm_actors.views.lint.timers import short_delays
from tests.counting import lines_run


def codes(chart):
    return [finding.code for finding in lint(model_of(chart))]


@pytest.fixture
def found(tmp_path):
    """The findings for a chart whose first state is on line 3, as "line code"."""

    def run(*states, top="data: {n: 0, m: 0}", full=False):
        path = tmp_path / "chart.yaml"
        path.write_text("\n".join([top, "states:", *(f"  {line}" for line in states)]))
        findings = lint(model_of(load(path)))
        return findings if full else [f"{finding.where.line} {finding.code}" for finding in findings]

    return run


BACK = "b: {on: {back: a}}"
FAULTY = [
    (["a: {on: {x: a}}", "b: {on: {x: c}}", "c: {states: {d: {}, e: {}}}"], ["4 unreachable", "5 unreachable"]),
    (["a: {on: {x: b/d}}", "b: {on: {x: a}, states: {c: {}, d: {}}}"], ["4 unreachable"]),
    (["a: {on: {x: b, y: c}}", "b: {}", "c: {final: true}"], ["4 dead-end"]),
    (["a: {done: b, states: {c: {on: {x: d, y: e}}, d: {}, e: {final: true}}}", BACK], ["3 dead-end"]),
    (["a: {done: b, on: {x: b}, states: {c: {}}}", BACK], ["3 never-done"]),
    (["a: {on: {x: [b, {when: n > 0, to: a}]}}", BACK], ["3 shadowed"]),
    (["a: {on: {x: [{when: n > 0, to: b}, {when: (n>0), to: a}]}}", BACK], ["3 shadowed"]),
    (["a: {on: {'*': b, x: a}}", BACK], ["3 shadowed"]),
    (["a: {on: {key.*: b, key.up.*: a}}", BACK], ["3 shadowed"]),
    (["a: {on: {x: b}, defer: [x]}", BACK], ["3 shadowed"]),
    (["a: {poll: [{events: [up], to: b}, {events: [shift, up], to: a}]}", BACK], ["3 shadowed"]),
    (["a: {on: {x: [a, {to: b, priority: 1}]}}", BACK], ["3 shadowed"]),
    (["a:", "  on: {x: {to: b, priority: 1}}", "  states: {c: {on: {x: c}}}", BACK], ["5 shadowed"]),
    (["a: {after: {2s: a, 1s: b}}", BACK], ["3 shadowed"]),
    (["a: {always: b}", "b: {always: a}"], ["3 always-loop"]),
    (["a: {always: {do: n += 1}}"], ["3 always-loop"]),
    (["a: {always: {when: n > 0, do: m += 1}}"], ["3 always-loop"]),
    (["a: {always: {when: n > 0, to: b}}", "b: {always: {when: n > 0, to: a}}"], ["3 always-loop"]),
    (["a:", "  always: {when: n <= 0, to: dead}", "  states: {well: {}, dead: {on: {x: well}}}"], ["4 always-loop"]),
    (["a: {always: {when: time_in_state > 1, to: b}}", BACK], ["3 always-outside"]),
    (["a: {always: {when: me.now > 1, to: b}}", BACK], ["3 always-outside"]),
    (["a: {always: {when: me.shared.alarm, to: b}}", BACK], ["3 always-outside"]),
    (["a: {always: {when: age('n') > 1, to: b}}", BACK], ["3 always-outside"]),
    (["a: {on: {x: b}}", "b: {on: {x: {pop: true}}}"], ["4 pop-without-push"]),
    (["a: {on: {x: b}}", "b: {on: {x: {do: pop()}}}"], ["4 pop-without-push"]),
    (
        ["a: {on: {y: b}, states: {c: {on: {x: {push: d}}}, d: {}}}", "b: {on: {x: {pop: true}}}"],
        ["4 pop-without-push"],
    ),
    (["a: {enter: emit('ping')}"], ["3 unhandled-event"]),
    (["a: {on: {x: {push: b}}}", "b: {on: {x: {pop: true, result: ok}}}"], ["4 unhandled-event"]),
    (["a: {enter: emit('relaod'), on: {reload: a}}"], ["3 near-miss"]),
    (["a: {on: {attack: b}}", "b: {on: {atack: a}}"], ["4 near-miss"]),
    (["a: {on: {game_over: b}}", "b: {on: {gameOver: a}}"], ["4 near-miss"]),
    (["a: {on: {start: b}}", "b: {on: {strat: a}}"], ["4 near-miss"]),
    (["a:", "  enter: emit('hit', damage=1)", "  on: {hit: {do: n -= event.damgae}}"], ["5 unknown-field"]),
    (["a: {on: {error.exection: a}}"], ["3 near-miss"]),
]
SOUND = [
    ["a: {on: {x: {do: goto('b')}}}", BACK],
    ["a: {on: {x: b/h}}", "b: {on: {x: a}, states: {h: {history: deep, default: d}, c: {}, d: {on: {y: c}}}}"],
    ["a: {initial: h, states: {h: {history: shallow}, c: {on: {x: d}}, d: {on: {x: c}}}}"],
    ["a: {on: {x: b}, states: {c: {on: {y: d}}, d: {}}}", BACK],
    ["a: {parallel: true, states: {p: {states: {c: {on: {y: d}}, d: {}}}, q: {on: {x: b}}}}", BACK],
    ["a: {on: {x: b}}", "b: {update: n += 1}"],
    ["a: {on: {x: [{when: n > 0, to: a}, b]}}", BACK],
    ["a: {on: {x: [{when: random() < 0.5, to: a}, {when: random() < 0.5, to: b}]}}", BACK],
    ["a: {on: {'*': b, error.execution: a, error.*: a}}", BACK],
    ["a: {poll: [{events: [shift, up], to: b}, {events: [up], to: a}]}", BACK],
    ["a: {on: {x: {push: b}}}", "b: {on: {x: [{pop: true}, a]}}"],
    ["a: {on: {x: b}, states: {c: {on: {x: c}}}}", BACK],
    ["a: {after: {1s: {do: n += 1}, 2s: b}}", BACK],
    ["a: {always: {when: n < 3, do: n += 1}}"],
    ["a: {always: [{when: n > 3, to: b}, {to: a, do: n += 1}]}", BACK],
    ["a: {always: {when: n > 0, to: b}}", "b: {enter: n = 0, always: a}"],
    ["a: {always: {when: n > 0, to: b}}", "b: {always: {when: n <= 0, to: a}}"],
    ["a: {always: [{when: me.shared.day, to: b}, c]}", BACK, "c: {on: {back: a}}"],
    ["a: {poll: {when: time_in_state > 1, to: b}}", BACK],
    ["a: {enter: emit('key.up'), on: {key.*: b}}", BACK],
    ["a: {enter: emit('one'), gather: {events: [one, two], to: b}}", BACK],
    [
        "a: {on: {close: b, key1: b, move_x: b, lock: b}}",
        "b: {on: {closed: a, key2: a, move_y: a, look: a, unlock: a}}",
    ],
    ["a:", "  parallel: true", "  on: {x: {priority: 1}}", "  states: {p: {on: {x: {priority: 1}}}, q: {on: {x: p}}}"],
    ["a: {on: {expand: a, expend: a}}"],
]


@pytest.mark.parametrize(("states", "expected"), FAULTY)
def test_each_mistake_is_found_at_its_line(found, states, expected):
    assert found(*states) == expected


@pytest.mark.parametrize("states", SOUND)
def test_what_only_looks_like_a_mistake_passes(found, states):
    assert found(*states) == []


def test_a_last_state_is_only_a_note_where_nothing_is_final(found):
    assert [finding.severity for finding in found("a: {on: {x: b}}", "b: {}", full=True)] == ["note"]
    assert [one.severity for one in found("a: {on: {x: b, y: c}}", "b: {}", "c: {final: true}", full=True)] == [
        "warning"
    ]


def test_events_are_followed_into_and_out_of_included_charts():
    gun = Chart("gun")
    gun.state("ready").on("fire", do="emit('empty')")
    owner = Chart("owner", parallel=True)
    owner.include(gun, "left")
    owner.include(gun, "right")
    owner.on("left.empty", do="emit('right.fire')")
    assert codes(owner) == []
    assert codes(gun) == ["unhandled-event"]
    assert lint(model_of(gun), included=True) == []


@dataclass
class Body:
    hp: int = 3

    @property
    def well(self):
        return self.hp > 0


@dataclass
class Hit:
    damage: int


class Signal(StrEnum):
    PING = "ping"


def leave(me, where="nowhere"):
    me.goto("b")


class Brain:
    def on_think(self, me):
        self.decide(me)

    def decide(self, me):
        me.goto("b" if me.data.well else "a")


def two_states():
    chart = Chart("two", data=Body)
    first, second = chart.state("a"), chart.state("b")
    second.on("back", to=first)
    return chart, first, second


@pytest.mark.parametrize(
    "callback",
    [
        leave,
        lambda me: leave(me),
        lambda me: leave(me=me),
        lambda me, event: me.goto(event.where),
        lambda me: me.shared.planner.steer(me),
        lambda me: (me.push if me.data.hp else me.goto)("b"),
        eval("lambda me: None"),
    ],
)
def test_python_that_may_move_silences_the_alarm(callback):
    chart, first, _ = two_states()
    first.on("x", do=callback)
    assert codes(chart) == []


def test_methods_and_closures_are_read():
    chart, first, second = two_states()
    first.bind(Brain())
    third = chart.state("c")
    second.on("x", do=lambda me: me.push(third))
    third.on("x", do=lambda me: me.pop())
    chart.state("d")
    assert [finding.message.split(";")[0] for finding in lint(model_of(chart))] == ["nothing leads to 'd'"]


def test_python_that_cannot_move_does_not_silence_it():
    chart, first, _ = two_states()
    first.on("x", do=lambda me: me.shared.stack.push("b"))
    assert codes(chart) == ["unreachable"]


def test_mistakes_inside_python_are_found_at_their_lines():
    chart, first, second = two_states()
    first.always(to=second, when=lambda me: me.now > 2)
    line = sys._getframe().f_lineno

    @first.handle("x")
    def careless(me):
        me.data.hpp = 1
        me.goto("bb")
        me.emit(Hit(1))
        me.emit(Signal.PING)
        return BUBBLE

    first.on("x", to=second)
    findings = sorted((finding.where.line - line, finding.code) for finding in lint(model_of(chart)))
    assert findings == [
        (-1, "always-outside"),
        (2, "unhandled-event"),
        (2, "unhandled-event"),
        (4, "unknown-field"),
        (5, "unknown-state"),
    ]


def ring(size):
    chart = Chart("ring", data={"n": 0})
    for number in range(size):
        state = chart.state(f"s{number}")
        state.on(f"event{number}", to=f"s{(number + 1) % size}", do=f"emit('event{number}')")
        state.always(to=f"s{(number + 1) % size}", **({"when": f"n == {number}"} if number % 2 else {}))
        chart.on(f"jump{number}", to=state)
    return chart


def regions(size):
    chart = Chart("regions", data={"n": 0})
    outside, wide = chart.state("outside"), chart.state("wide", parallel=True)
    for number in range(size // 3):
        region = wide.state(f"r{number}")
        region.state("a").on(f"out{number}", to=outside).always(to="b")
        region.state("b")
        outside.on(f"in{number}", to=f"r{number}/b")
    return chart


@pytest.mark.slow
@pytest.mark.parametrize("make", [ring, regions])
def test_ten_times_the_states_cost_ten_times_the_work(make):
    large, small = model_of(make(600)), model_of(make(60))
    assert lines_run(lambda: lint(large)) < 12 * lines_run(lambda: lint(small))


def test_python_guards_are_read_for_the_wall_clock_and_for_states():
    for guard, code in [
        (lambda me: time.monotonic() > me.data.n, "always-outside"),
        (lambda me: datetime.now().hour > 5, "always-outside"),
        (lambda me: me.is_in("idel"), "unknown-state"),
        (lambda me: me.is_in("idle") or me.is_in(me.data.n), None),
    ]:
        chart = Chart("c", data={"n": 0})
        chart.state("busy").always(to="idle", when=guard)
        chart.state("idle").on("go", to="busy")
        assert codes(chart) == [code] * bool(code)


def test_scxml_is_read_for_what_it_sends_itself_and_for_its_event_fields(tmp_path):
    (path := tmp_path / "c.scxml").write_text("""<scxml><state id="a">
        <onentry><send event="boield" delay="9s"/></onentry>
        <onentry><send event="lost" target="#_internal"/><send event="hello" target="other"/></onentry>
        <transition event="boiled" cond="_event.data.amount + _event.data.amount" target="b"/>
        <transition event="more" cond="_event.data.amuont" target="b"/></state>
        <state id="b"><transition event="back" target="a"/>
        <final id="c"><donedata><content>1</content></donedata></final>
        </state></scxml>""")
    findings = [(finding.where.line, finding.code) for finding in lint(model_of(load(path)))]
    assert findings == [(2, "near-miss"), (3, "unhandled-event"), (5, "unknown-field")]


@pytest.mark.parametrize(
    ("timer", "noted"),
    [
        ("every: {random.expovariate(2): {do: n += 1}}", True),
        ("every: {1 + me.random.random(): {do: n += 1}}", True),
        ("every: {random(): {when: n > 0, to: a}}", True),
        ("every: {random(): {to: a}}", False),
        ("after: {random(): {to: a}}", False),
        ("every: {n + 1: {do: n += 1}}", False),
    ],
)
def test_a_random_period_is_noted_unless_it_is_drawn_anew(found, timer, noted):
    findings = found(f"a: {{{timer}}}", full=True)
    assert [(one.where.line, one.code) for one in findings] == [(3, "random-period")] * noted
    assert all("`after` that re-enters" in one.message and not one.fails(strict=True) for one in findings)


def test_a_random_period_is_found_in_python_too():
    def gap(me):
        return me.random.expovariate(1)

    for period, noted in [(gap, True), (lambda me: 2 * gap(me), True), ("gap", True), (lambda me: 2, False)]:
        chart = Chart("source", {"n": 0}, bindings={"gap": gap})
        chart.state("open").every(period, do="n += 1")
        assert codes(chart) == ["random-period"] * noted


@pytest.mark.parametrize(
    ("delay", "rate", "longer"),
    [
        *(("110ms", 60, "6%"), (0.25, 1, "300%"), ("1 / 25", 60, "25%"), ("pause", 10, "33%"), ("2 * pause", 2, "67%")),
        *(("100ms", 60, None), ("1 / 7", 7, None), (1.01, 60, None), (0, 60, None), ("n", 1, None), ("1 / 0", 1, None)),
    ],
)
def test_a_delay_is_noted_if_rounding_lengthens_it(delay, rate, longer):
    chart = Chart("lamp", {"n": 0.5}, bindings={"pause": 0.15})
    lit = chart.state("lit")
    lit.after(delay, to=lit)
    lit.every("110ms", do="n += 1")
    findings = list(short_delays(model_of(chart), rate))
    assert len(findings) == bool(longer)
    assert all(f" {longer} longer" in one.message and not one.fails(strict=True) for one in findings)
