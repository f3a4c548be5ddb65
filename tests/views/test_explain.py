from dataclasses import dataclass, field

import pytest

from fsm_actors import BUBBLE, Chart, Grid, Machine, World
from fsm_actors.api.loading import load_sources
from fsm_actors.engine.view import entity_of
from fsm_actors.views.player.commands import completions


@dataclass
class Kit:
    ammo: int = 0
    bag: list = field(default_factory=lambda: [[1], 2])
    key: object = None


def verdicts(explanation):
    return [(answer.state, answer.verdict) for answer in explanation.answers]


def test_it_tells_who_was_asked_and_why_they_refused():
    chart = Chart("soldier", data=Kit)
    alive = chart.state("alive", parallel=True)
    alive.state("legs")
    alive.state("hands").on("fire", when="ammo >= event.shots", do="ammo -= 1").on("fire", pop=True)
    alive.on("fire", to=chart.state("dead"))
    chart.on("fire", do="ammo = 9")
    told = Machine(chart).explain("fire", shots=2)
    assert (told.outcome, told.taken_by, told.entered) == ("taken", ("alive",), ("dead",))
    assert str(told).splitlines() == [
        "fire: taken by alive",
        "  no rule in alive/legs",
        "  alive/hands: refuses `fire [ammo >= event.shots] / ammo -= 1` "
        "(the guard is false: ammo = 0, event.shots = 2)",
        "  alive/hands: refuses `fire -> pop` (there is no frame to pop)",
        "  alive: takes `fire -> dead`",
        "  /: not asked `fire / ammo = 9` (alive answered first)",
        "  exit alive/hands, alive/legs, alive; enter dead",
    ]


def test_nothing_changes_even_if_a_guard_tries():
    ran, token = [], object()

    def meddle(me, event):
        me.data.ammo += 1
        me.data.bag[0].append(me.random.random())
        event.things.clear()
        me.mode = "odd"
        me.emit("x")
        me.emit_after(0, "x")
        me.send(me.ref, "x")
        me.stop()
        return me.data.key is token and me.shared is world.shared

    chart = Chart("meddler", data=Kit)
    first, second = chart.state("a"), chart.state("b")
    first.on("go", when=meddle, push=second, do=lambda: ran.append("effect"))
    first.on_pause(lambda: ran.append("pause"))
    second.on_enter(lambda: ran.append("enter"))
    first.on("x", do=lambda: ran.append("x"))
    world, things = World(headless=True), [1]
    actor = world.spawn(chart, data={"key": token})
    assert actor.explain("go", things=things).paused == ("a",)
    world.step(2)
    assert (ran, things, actor.data, actor.states, actor.stacks) == ([], [1], Kit(key=token), ["a"], {})


def graze(me):
    grass, me.cell.grass = me.cell.grass, 0
    me.send_nearby(9, "go")
    me.clone(x=4)
    return grass > 0 and me.neighbour(me.nearest().ref).distance < 2


@pytest.mark.parametrize(
    "guard",
    [
        "len(nearby(1)) > 0",
        "any(other.x == 1 for other in nearby(1))",
        "count(other for other in nearby(1) if other.y == 0) == 1",
        "min(other.distance for other in nearby(9)) < 2",
        "cell.grass > 0 and nearest().distance < 2",
        graze,
    ],
)
def test_guards_see_the_space_and_leave_it_as_it_is(guard):
    chart = Chart("goat", data={"x": 0, "y": 0})
    chart.on("go", when=guard)

    def run(ask):
        world = World(headless=True, space=Grid(5, 5, layers={"grass": 1}))
        goats = [world.spawn(chart, data={"x": x}) for x in (0, 1, 3)]
        told = [ask(goat) for goat in goats]
        world.step()
        return told, world.digest()

    told, digest = run(lambda goat: goat.explain("go").answers[0].verdict)
    assert (told[0], told[2], digest) == ("takes", "refuses", run(repr)[1])
    assert "world" in Machine(chart).explain("go").answers[0].reason


def test_a_random_guard_gets_the_draw_that_it_will_get():
    chart = Chart("coin")
    chart.on("toss", when="random() < 0.5")
    machine = Machine(chart, seed=3)
    for _ in range(30):
        missed, told = machine.unhandled, [machine.explain("toss").outcome for _ in range(2)]
        machine.send("toss")
        assert told == ["unhandled" if machine.unhandled > missed else "taken"] * 2
    assert 5 < machine.unhandled < 25


def test_a_handler_is_not_run_and_a_failing_guard_does_not_raise():
    ran = []
    chart = Chart("careful", data=Kit)
    chart.on("x", when="1 / ammo > 0")
    chart.handle("x")(lambda: ran.append(1) or BUBBLE)
    told = Machine(chart).explain("x")
    assert (verdicts(told), ran) == ([("/", "fails"), ("/", "takes")], [])
    assert "ZeroDivisionError" in told.answers[0].reason
    assert "not run" in told.answers[1].reason


def test_the_event_itself_counts_in_the_event_set():
    chart = Chart("keys")
    chart.on("up", events=["shift", "up"])
    machine = Machine(chart)
    assert machine.explain("up").answers[0].reason == "the event set lacks shift"
    machine.hold("shift")
    assert machine.explain("up").outcome == "taken"


def test_an_event_with_no_taker_gets_a_hint():
    chart = Chart("door")
    chart.state("shut").on("open", push="wide").on("burn", to="ash")
    chart.state("wide").gather(events=["one", "two"], to="ash")
    chart.state("ash", final=True)
    machine = Machine(chart)
    assert "did you mean 'open'" in machine.explain("opne").note
    machine.send("open")
    assert machine.explain("burn").note == "its rules are in shut (paused)"
    assert "gather" in machine.explain("one").note
    machine.send("one"), machine.send("two")
    assert machine.explain("open").note == "the machine has finished"


def test_included_charts_and_dataclass_events():
    @dataclass
    class Hit:
        damage: int

    gun = Chart("gun", data=Kit)
    gun.on("fire", when=lambda me: me.data.ammo > 0)
    chart = Chart("owner", parallel=True)
    chart.include(gun, "left")
    chart.include(gun, "right", data={"ammo": 1})
    chart.on(Hit, when="event.damage > 1")
    machine = Machine(chart)
    assert verdicts(machine.explain("fire")) == [("left", "refuses"), ("right", "takes")]
    assert machine.explain("left.fire").answers[-1].reason == "the guard is false: ammo = 0"
    assert (machine.explain(Hit(2)).outcome, machine.explain(Hit, damage=1).outcome) == ("taken", "unhandled")


def test_scxml_is_explained_in_its_own_words():
    text = b'<scxml><state id="a"><transition event="go" cond="_event.data.k === 3" target="a"/></state></scxml>'
    machine = Machine(load_sources({"c.scxml": text}))
    [answer] = machine.explain("go", k=2).answers
    assert str(answer) == "a: refuses `go [_event.data.k === 3] -> a` (the guard is false: _event.data.k = 2)"
    assert list(completions(entity_of(machine), ["send", "go"])) == [("k=", "")]
