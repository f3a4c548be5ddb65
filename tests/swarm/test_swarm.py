"""The public face of a swarm: selecting, data, refusals, limits and callbacks."""

import subprocess
import sys
from dataclasses import dataclass, field, make_dataclass
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from fsm_actors import BUBBLE, Chart, ChartError, DataError, Livelock, Machine, StackOverflow, UsageError, load
from fsm_actors.swarm import Swarm, vectorized
from tests.counting import calls_in
from tests.swarm.charts import expect_same


def crowd_chart():
    chart = Chart("crowd", {"x": 0.0, "fear": 0}, fields={"mood": ["calm", "wild"]})
    chart.state("idle").on("alarm", to="fleeing", do="fear += event.level").always(when="x > 100", to="gone")
    chart.state("fleeing").on_update("x += 2 * dt")
    chart.state("gone", final=True)
    return chart


def test_the_tour():
    crowd = Swarm(crowd_chart(), 10, data={"x": np.arange(10)}, seed=1)
    crowd[crowd.data.x > 5].send("alarm", level=2)
    crowd.tick("500ms")
    crowd[0].set(x=101)
    assert crowd.is_in("fleeing").tolist() == [False] * 6 + [True] * 4
    assert crowd.counts() == {"idle": 5, "fleeing": 4}
    assert (crowd.states(7), crowd.states(0), crowd.outcome(0), crowd.outcome(-1)) == (["fleeing"], [], "gone", None)
    assert crowd.finished.tolist() == [True] + [False] * 9
    assert (crowd.data.x[9], crowd.data.fear[9], crowd.now, len(crowd)) == (10, 2, 0.5, 10)


@pytest.mark.parametrize(
    "which", [[3, 1], np.array([-1, 1]), slice(3, 0, -2), np.array([3, 1], np.uint8), (np.array([3, 1]),)], ids=str
)
def test_values_follow_the_order_of_the_selection(which):
    crowd = Swarm(crowd_chart(), 4)
    crowd[which].send("alarm", level=np.array([30, 10]))
    assert crowd.data.fear.tolist() == [0, 10, 0, 30]


@pytest.mark.parametrize(
    ("which", "words"),
    [([4], "no entity 4"), ([-5], "no entity -5"), ([1, 1], "twice"), ([True], "mask of 4"), ([0.5], "float64")],
)
def test_bad_selections(which, words):
    with pytest.raises(IndexError, match=words):
        Swarm(crowd_chart(), 4)[which]


def test_nobody_is_fine():
    for crowd in (Swarm(crowd_chart(), 0, {"x": [], "mood": []}), Swarm(crowd_chart(), 3)):
        crowd[[]].send("alarm", level=np.array([]))
        crowd[[]].set(fear=[])
        crowd.tick(1)
        assert crowd.counts().total() == len(crowd) and not crowd.is_in("fleeing").any()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"fera": 1}, "did you mean 'fear'"),
        ({"x": [1.0, 2.0]}, r"shape \(2,\).*3 entities"),
        ({"fear": np.ones(3)}, "takes int, not float"),
        ({"fear": np.ones(3, bool)}, "takes int, not bool"),
        ({"fear": 2**63}, "64 bits"),
        ({"fear": [1, 2, 2**70]}, "64 bits"),
        ({"fear": [1, 2, 2**63]}, "takes int|64 bits"),
        ({"fear": np.full(3, 2**63, np.uint64)}, "64 bits"),
        ({"x": ["1", "2", "3"]}, "takes float, not str"),
        ({"mood": ["calm", "wilt", "calm"]}, "did you mean 'wild'"),
    ],
)
def test_data_that_does_not_fit_changes_nothing(data, words):
    with pytest.raises(DataError, match=words):
        Swarm(crowd_chart(), 3, data)
    crowd = Swarm(crowd_chart(), 3)
    before = crowd.digest()
    with pytest.raises(DataError, match=words):
        crowd.set(**{"x": 5.0, "mood": "wild", **data})
    assert crowd.digest() == before


@pytest.mark.parametrize("size", [-1, 1.5, "3", True, 10**12])
def test_bad_sizes(size):
    with pytest.raises(UsageError, match="size"):
        Swarm(crowd_chart(), size)


def test_columns_are_the_swarms_own_and_can_be_written():
    given = np.zeros(3)
    crowd = Swarm(crowd_chart(), 3, {"x": given})
    crowd.data.x += 1
    crowd.data.x[0] = 7
    crowd.data.mood = ["wild", "calm", "wild"]
    assert (given.tolist(), crowd.data.x.tolist()) == ([0, 0, 0], [7, 1, 1])
    assert (crowd.data.mood == "wild").tolist() == [True, False, True]
    with pytest.raises(ValueError, match="read-only"):
        crowd.data.mood[0] = "calm"
    with pytest.raises(AttributeError, match="did you mean 'mood'"):
        crowd.data.mod = 1


def test_defaults_must_be_the_same_for_all():
    @dataclass
    class Data:
        needed: int
        serial: int = field(default_factory=count().__next__)

    chart = Chart("numbered", Data)
    with pytest.raises(DataError, match="'needed' has no default"):
        Swarm(chart, 2)
    with pytest.raises(DataError, match="'serial' differs"):
        Swarm(chart, 2, {"needed": 1})
    assert Swarm(chart, 2, Data(4, 5)).data.serial.tolist() == [5, 5]


def test_included_charts_have_their_own_data_and_events():
    gun = Chart("gun", {"ammo": 2})
    gun.state("ready").on("fire", when="ammo > 0", do=["ammo -= event.shots", "if ammo <= 0: emit('empty')"])
    gun.poll(events=["reload"], do="ammo = 2")
    chart = Chart("pair", {"dry": 0}, parallel=True).on("left.empty", do="dry += 1 + right.ammo")
    chart.include(gun, "left")
    chart.include(gun, "right", data={"ammo": 5})
    swarm = Swarm(chart, 3, {"left": {"ammo": [1, 2, 3]}})
    swarm.send("fire", shots=1)
    swarm[1].send("left.fire", shots=1)
    swarm[0].hold("right.reload")
    swarm.tick(1)
    found = swarm.data.left.ammo.tolist(), swarm.data.right.ammo.tolist(), swarm.data.dry.tolist()
    assert found == ([0, 0, 2], [2, 4, 4], [5, 5, 0])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("defer: [x]", "`defer`"),
        ("subscribe: [x]", "`subscribe`"),
        ("update: {do: n += 1, mode: fast}", "`mode`"),
        ("enter: plain", "'plain'.*@vectorized"),
        ("enter: n = plain(n)", "'plain'.*@vectorized"),
        ("task: {run: waiting}", "task 'waiting'"),
        ("enter: n = n / 2", "int field 'n'.*a float"),
        ("enter: n = 1 if x > 0 else 0.5", "int field 'n'.*a float"),
        ("update: n = 1 / dt", "int field 'n'.*a float"),
        ("exit: n -= event.damage * 0.5", "int field 'n'.*a float"),
        ("enter: x = None", "cannot hold None"),
        ("enter: n = 2 ** 70", "64 bits"),
        ("enter: goto('a')", "rule with `to`"),
        ("enter: send('b', 'hi')", "before it is attached, so it cannot use `send"),
        ("enter: log('hi')", "count in a field"),
        ("enter: x = me.shared.level", "bind the object"),
        ("enter: x = random.paretovariate(1)", "a swarm cannot draw"),
        ("enter: n = len([1, n])", "cannot run `len"),
    ],
)
def test_what_it_cannot_run_is_refused_with_its_place(line, words, tmp_path):
    async def waiting(me):
        pass

    path = tmp_path / "chart.yaml"
    path.write_text(f"chart: c\ndata: {{n: 0, x: 0.0}}\nstates:\n  a:\n    {line}\n")
    chart = load(path, {"plain": lambda me: 1, "waiting": waiting})
    with pytest.raises(ChartError, match=words) as caught:
        Swarm(chart, 2)
    assert caught.value.file.endswith("chart.yaml") and caught.value.line in (4, 5) and "'a'" in caught.value.cause


def test_scxml_runs_unless_it_needs_ecmascript(tmp_path):
    def chart(cond):
        (tmp_path / "c.scxml").write_text(
            f"""<scxml xmlns="http://www.w3.org/2005/07/scxml" version="1.0"><state id="a"><state id="i">
            <transition event="go" cond="{cond}"><raise event="on"/></transition><transition event="on" target="f"/>
            </state><final id="f"/><transition event="done.state.a" target="b"/></state><state id="b"/></scxml>"""
        )
        return load(tmp_path / "c.scxml")

    swarm = Swarm(chart("!In('b')"), 3)
    swarm[1:].send("go")
    assert swarm.counts() == {"a/i": 1, "b": 2}
    with pytest.raises(ChartError, match=r"c.scxml:2: in the guard .* SCXML's expressions"):
        Swarm(chart("-1 % 3 == -1"), 3)


def test_a_dataclass_event_is_one_for_all():
    hit = make_dataclass("Hit", ["damage"])
    swarm = Swarm(Chart("c", {"hp": 10}).on(hit, do="hp -= event.damage"), 2)
    swarm.send(hit(1))
    with pytest.raises(DataError, match=r"send\('Hit', damage=...\)"):
        swarm.send(hit(np.arange(2)))
    swarm.send("Hit", damage=np.arange(2))
    assert swarm.data.hp.tolist() == [9, 8]


def test_all_faults_are_told_together():
    chart = Chart("c", {"name": "Bob", "bag": [], "target": None}).defer("x")
    with pytest.raises(ChartError) as caught:
        Swarm(chart, 1)
    assert len(caught.value.faults) == 4 and "free text" in str(caught.value)


def test_a_livelock_stops_only_those_in_it():
    chart = Chart("loop", {"stuck": False, "ticks": 0}, max_steps=50)
    chart.on_update("ticks += 1")
    chart.state("start").after(1, to="ping")
    chart.state("ping").always(when="stuck", to="pong")
    chart.state("pong").always(to="ping")
    swarm = Swarm(chart, 3, {"stuck": [False, True, False]})
    with pytest.raises(Livelock, match=r"50 steps.*'pong', 'ping'") as caught:
        swarm.tick(1)
    assert "entity 1 " in caught.value.__notes__[0]
    assert swarm.data.ticks.tolist() == [1, 0, 1]


def test_a_full_stack_raises_before_anything_is_paused():
    chart = Chart("deep", max_frames=2)
    chart.state("a").on("go", push="b")
    chart.state("b").on("go", push="a")
    swarm = Swarm(chart, 2)
    swarm[0].send("go")
    swarm.send("go")
    with pytest.raises(StackOverflow, match="2 frames"):
        swarm.send("go")
    assert [swarm.states(0), swarm.states(1)] == [["a"], ["a"]]


def test_frames_are_used_again():
    chart = Chart("busy")
    chart.state("a").on("go", push="b")
    chart.state("b").on("go", pop=True)
    swarm = Swarm(chart, 100)
    for _ in range(50):
        swarm.send("go")
    assert len(swarm._crowd.frames["entity", 0]) == 101


def test_the_work_in_python_does_not_grow_with_the_entities():
    """With 20 regions nearly every entity has a configuration, a history and a frame of its own."""
    chart = Chart("many", {"n": 0})
    awake = chart.state("awake", parallel=True).on("nap", push="napping").on("sleep", to="asleep")
    awake.state("past", history="deep")
    for number in range(20):
        region = awake.state(f"r{number}")
        for here, there in ("ab", "ba"):
            region.state(here).on("flip", when="random() < 0.5", to=there, do="emit('moved', n=n + 1)")
    chart.state("napping").on("wake", pop=True)
    chart.state("asleep").on("wake", to="past")
    chart.on("moved", do="n = event.n")

    def work(size):
        swarm = Swarm(chart, size)
        return calls_in(
            lambda: [swarm.send(name) for name in ("flip", "flip", "nap", "wake", "sleep", "wake")], built_in=True
        ).total()

    work(1_000)  # for NumPy's own imports on first use
    assert work(10_000) < 1.5 * work(1_000)


@pytest.mark.parametrize("text", ["n = n in towns", "n = towns[n]"])
def test_the_work_in_python_does_not_grow_with_a_bound_map(text):
    def work(size):
        swarm = Swarm(Chart("c", {"n": 0}, bindings={"towns": dict.fromkeys(range(size), 1)}).on("go", do=text), 9)
        return calls_in(lambda: swarm.send("go"), built_in=True).total()

    work(100)
    assert work(1_000) < 1.5 * work(100)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *(("n = towns[n]", kind) for kind in (list, tuple, dict)),
        *(("n = n in towns", kind) for kind in (set, dict)),
        ("n = random.choice(towns)", list),
    ],
)
def test_a_lookup_reads_only_a_few_items_of_a_long_container(text, kind, compiled):
    class Unlistable(kind):
        def __iter__(self):
            assert not running, "the whole container is read"
            return super().__iter__()

    running, numbers = False, range(20_000)
    towns = Unlistable({number: -number for number in numbers} if kind is dict else [-number for number in numbers])
    chart = Chart("c", {"n": 0}, bindings={"rules": SimpleNamespace(towns=towns)})
    chart.on("go", do=text.replace("towns", "rules.towns")).on("error.execution", do="n = 7")
    starts = [0, 5, -3, 19_999, 20_000]
    swarm = Swarm(chart, 5, {"n": starts}, compiled=compiled)
    machines = [Machine(chart, {"n": start}, entity=number) for number, start in enumerate(starts)]
    for machine in [*machines, *machines, swarm]:  # the swarm's first call looks at the types of all items
        machine.send("go")
    running = True
    swarm.send("go")
    expect_same(swarm, machines)
    assert not compiled or "more items than" in swarm.uncompiled()[0]


@pytest.mark.parametrize("size", [10, 20_000])
@pytest.mark.parametrize(
    ("text", "kind"),
    [*(("table[n]", kind) for kind in (list, tuple, dict)), ("event.table[n]", list), ("random.choice(table)", list)],
)
def test_ints_beside_a_float_count_as_floats_however_long_their_table_is(text, kind, size):
    numbers = [2**20] * size + [2.0**20]
    table = dict(enumerate(numbers)) if kind is dict else kind(numbers)
    swarm = Swarm(Chart("c", {"n": 0, "x": 0.0}, bindings={"table": table}).on("go", do=f"x = {text} ** 4"), 2)
    swarm.send("go", table=table)
    assert list(swarm.data.x) == [2.0**80] * 2  # beyond the range of a swarm's ints


@pytest.mark.parametrize("table", [np.eye(2), [[1, 2], [3, 4]], ((1, 2), (3, 4)), [np.ones(2), np.ones(2)]])
@pytest.mark.parametrize("text", ["x = table[n][n]", "x = table[n, n]", "x = table[n][0]"])
def test_a_table_of_two_dimensions_is_refused_with_the_way_out(text, table):
    with pytest.raises(ChartError, match=r"flatten the table.*table\[row \* width \+ column\]"):
        Swarm(Chart("c", {"n": 0, "x": 0.0}, bindings={"table": table}).on("go", do=text), 2)


def vectorized_chart():
    @vectorized
    def pull(x, strength):
        return np.where(x > 0, -strength, strength)

    chart = Chart("bugs", {"x": 0.0, "hits": 0}, fields={"mood": ["calm", "wild"]}, bindings={"pull": pull})
    roaming, resting = chart.state("roaming"), chart.state("resting")

    @roaming.on_update
    @vectorized
    def roam(me, dt):
        me.data.x += me.random.uniform(-1, 2) * dt
        me.data.x[me.data.x > 1.5] = -1
        me.data.mood = np.where(me.time_in_state > 1, "wild", me.random.choice(["calm", "wild"]))

    class Nerves:
        @vectorized
        def on_hit(self, me, event):
            me.data.hits += event.force * ~me.is_in(resting)
            me.emit("hurt", at=me.data.x)
            return BUBBLE

    roaming.bind(Nerves())
    roaming.poll(when=vectorized(lambda me: (me.data.x > 0.7) & (me.data.mood == "wild")), to=resting)
    resting.after(vectorized(lambda me: me.random.randint(1, 3) / 2), to=roaming, do="x += pull(x, 0.25)")
    return chart.on("hit", do="hits += 100").on("hurt", do="x = event.at / 2")


def test_a_vectorized_function_runs_alike_in_a_swarm_and_in_a_machine():
    chart = vectorized_chart()
    swarm, machines = Swarm(chart, 12, seed=3), [Machine(chart, seed=3, entity=row) for row in range(12)]
    seen = set()
    for turn in range(20):
        swarm.tick(0.5)
        swarm[: turn % 5].send("hit", force=np.arange(turn % 5))
        for row, machine in enumerate(machines):
            machine.tick(0.5)
            if row < turn % 5:
                machine.send("hit", force=row)
        expect_same(swarm, machines)
        seen |= set(swarm.counts())
    assert seen == {"roaming", "resting"}
    assert [type(getattr(machines[3].data, name)) for name in ("x", "hits", "mood")] == [float, int, str]


@pytest.mark.parametrize(
    ("do", "expected"),
    [
        (vectorized(lambda me, event: setattr(me.data, "n", 5 * ~(event.level > 0))), [5, 0, 0]),
        (vectorized(lambda me, event: setattr(me.data, "n", 5 * ~(event.same > 9))), [5, 5, 5]),
        (vectorized(lambda me: setattr(me.data, "n", me.random.choice(np.array([4, 4])))), [4, 4, 4]),
        ("note(me, event.level)", [5, 0, 0]),
        ("n = calm(event)", [5, 0, 0]),
    ],
)
def test_a_vectorized_function_has_numpys_arithmetic_on_all_that_it_is_given(do, expected):
    bindings = {
        "note": vectorized(lambda me, level: setattr(me.data, "n", 5 * ~(level > 0))),
        "calm": vectorized(lambda event: 5 * ~(event.level > 0)),
    }
    chart = Chart("c", {"n": 0}, bindings=bindings).on("go", do=do)
    swarm, machines = Swarm(chart, 3), [Machine(chart, entity=row) for row in range(3)]
    swarm.send("go", level=np.arange(3), same=1)
    for row, machine in enumerate(machines):
        machine.send("go", level=row, same=1)
    expect_same(swarm, machines)
    assert swarm.data.n.tolist() == expected


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda me: me.goto("a"), UsageError, "no `me.goto`"),
        (lambda me: setattr(me.data, "n", me.data.n / 2), DataError, "int field 'n'"),
        (lambda me: setattr(me.data, "n", np.arange(5)), DataError, "shape"),
        (lambda me: 1 // me.data.n, FloatingPointError, "divide by zero"),
    ],
)
def test_a_vectorized_functions_mistakes_are_the_same_in_both(function, error, words):
    chart = Chart("c", {"n": 0}).on("go", do=vectorized(function))
    for runner in (Swarm(chart, 3), Machine(chart)):
        with pytest.raises(error, match=words):
            runner.send("go")


def test_a_callback_cannot_drive_its_own_swarm():
    chart = Chart("c").on("go", do=vectorized(lambda: swarm.tick(1)))
    swarm = Swarm(chart, 2)
    with pytest.raises(UsageError, match="middle of a step"):
        swarm.send("go")
    swarm.tick(1)
    assert swarm.now == 1


def test_without_numpy_it_says_what_to_install():
    code = "import sys; sys.modules['numpy'] = None; import fsm_actors.swarm"
    assert "fsm-actors[swarm]" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@pytest.mark.parametrize("method", ["__post_init__", "__setattr__"])
def test_a_data_class_whose_own_code_would_be_skipped_is_refused(method):
    cls = make_dataclass("Body", [("hp", int, 1)], namespace={method: lambda *_: None})
    with pytest.raises(ChartError, match=f"Body.{method} would have to run"):
        Swarm(Chart("c", data=cls), 3)


def test_frozen_data_is_read_but_not_assigned():
    cls = make_dataclass("Body", [("hp", int, 1)], frozen=True)
    assert Swarm(Chart("c", cls).on("go", when="hp > 0", do="stop()"), 3).data.hp.tolist() == [1, 1, 1]
    with pytest.raises(ChartError, match=r"`hp -= 1`.*frozen"):
        Swarm(Chart("c", cls).on("go", do="hp -= 1"), 3)
