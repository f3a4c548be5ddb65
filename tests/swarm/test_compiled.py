"""A compiled swarm gives what the NumPy back end gives. `test_compiled_widely.py` has the wide differential runs."""

import copy
import json
import random
import sys
import threading
import warnings
from collections import Counter
from math import inf
from types import SimpleNamespace

import numpy as np
import pytest

from fsm_actors import Chart, ChartError, DataError, FsmWarning, Grid, Plane, UsageError, World, limits
from fsm_actors.scenario import Run, load_scenario
from fsm_actors.swarm import Swarm, compile, rows, vectorized
from fsm_actors.swarm.native import index, kernels, loading, threads
from fsm_actors.swarm.space.scene import Scene
from tests.swarm.charts import attempt
from tests.swarm.test_expressions import FLOATS, INTS
from tests.swarm.test_space_search import RADII, SHAPES, scatter

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::fsm_actors.FsmWarning")]


@pytest.fixture
def work(monkeypatch):
    """Counts the entities that kernels have been given, and those that they have left to NumPy."""
    counts, run = Counter(), kernels._Form.run

    def counted(form, batch, inputs, mask):
        results, declined = run(form, batch, inputs, mask)
        counts.update(given=batch.size, declined=0 if declined is None else int(declined.sum()))
        return results, declined

    monkeypatch.setattr(kernels._Form, "run", counted)
    return counts


def pair(chart, size, data=None, **options):
    return [Swarm(chart, size, data, seed=3, compiled=compiled, **options) for compiled in (False, True)]


def outcome(call, swarm):
    with warnings.catch_warnings(record=True, action="always", category=FsmWarning) as warned:
        error = attempt(call, swarm)[1]
    told = error and (type(error), str(error), error.__notes__)
    return error, told, [str(one.message) for one in warned], swarm.digest()


def expect_alike(swarms, call):
    """Returns the error of both."""
    plain, compiled = (outcome(call, swarm) for swarm in swarms)
    assert compiled[1:] == plain[1:]
    return plain[0]


ANT = {
    "chart": "ant",
    "data": {"x": 0.0, "load": 0, "tired": False},
    "fields": {"mood": ["calm", "busy", "cross"]},
    "parallel": True,
    "states": {
        "work": {
            "on": {"rain": {"when": "mood != event.spared and x > event.level", "push": "hiding"}},
            "states": {
                "out": {
                    "update": "x += {'calm': 1, 'busy': 2.5, 'cross': 2}[mood] * dt",
                    "poll": {"when": "x > 2", "to": "back"},
                },
                "back": {"update": "x -= dt; tired = time_in_state > 0.4", "always": {"when": "x < 0", "to": "out"}},
                "hiding": {"poll": {"when": "random() < 0.3", "pop": True}},
            },
        },
        "mind": {
            "states": {
                "awake": {
                    "update": "if is_in('back') and random() < 0.5: load += 1; mood = 'cross' if tired else 'busy'",
                    "poll": {"when": "6 // (3 - load) > 9", "to": "asleep"},
                },
                "asleep": {
                    "update": "emit('snore')",
                    "after": {"random.uniform(0.2, 1)": {"to": "awake", "do": "load = 0"}},
                },
            },
            "on": {"error.execution": {"to": "asleep"}},
        },
    },
}


def ants(size=300):
    return pair(Chart.from_dict(ANT), size, {"x": np.linspace(0, 2, size)})


def test_an_ordinary_chart_ends_with_the_same_digest(work, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK", 128)
    swarms, seen = ants(), Counter()
    for tick in range(25):
        expect_alike(swarms, lambda swarm: swarm.tick(0.25))
        if tick % 6 == 5:
            expect_alike(swarms, lambda swarm: swarm.send("rain", spared="calm", level=np.linspace(0, 1, 300)))
        seen += swarms[1].counts()
    assert len(seen) == 5
    assert 0 < work["declined"] < work["given"] / 4
    assert [line.rpartition(": ")[2] for line in swarms[1].uncompiled()] == ["`emit` has no compiled form"]


def test_the_number_of_threads_changes_nothing(monkeypatch):
    monkeypatch.setattr(threads, "WORTH_A_THREAD", 1e-12)
    pieces, spread, digests = [], threads.spread, set()

    def watched(work, *rest):
        return spread(lambda start, stop: pieces.append(start) or work(start, stop), *rest)

    monkeypatch.setattr(threads, "spread", watched)
    for count in (1, 2, 5):
        monkeypatch.setenv("FSM_ACTORS_THREADS", str(count))
        pieces.clear()
        swarm, (world, birds) = ants()[1], flock()
        for _ in range(6):
            swarm.tick(0.25)
            world.step()
        digests.add((swarm.digest(), birds.digest()))
        assert any(pieces) == (count > 1), "a piece begins after the first entity only if there are several"
    assert len(digests) == 1
    monkeypatch.setenv("FSM_ACTORS_THREADS", "all")
    with pytest.raises(UsageError, match="FSM_ACTORS_THREADS is 'all'"):
        ants()


def test_swarms_of_one_chart_run_in_several_threads_at_once():
    chart, digests = Chart.from_dict(ANT), []

    def run():
        swarm = Swarm(chart, 300, {"x": np.linspace(0, 2, 300)}, compiled=True)
        for _ in range(8):
            swarm.tick(0.25)
        digests.append(swarm.digest())

    runners = [threading.Thread(target=run) for _ in range(3)]
    for runner in runners:
        runner.start()
    for runner in runners:
        runner.join()
    run()
    assert digests == digests[-1:] * 4


def sums(text, bindings=None, *, catches=True):
    chart = Chart("sums", {"i": 0, "j": 0, "x": 0.0, "y": 0.0, "n": 0, "z": 0.0, "error": False}, bindings=bindings)
    chart.on("go", do=text)
    return chart.on("error.execution", do="error = True") if catches else chart


@pytest.mark.parametrize(
    "text",
    [
        "z = random(); n = i + j - 1; n = n * 3 // j % 7; z = i / j",
        "z = x / y; z = max(z, i) % y; n = round(sqrt(x)) + table[i] + random.randint(i, 7)",
    ],
)
@pytest.mark.parametrize("catches", [True, False])
def test_errors_are_those_of_numpy_and_leave_the_same_data(text, catches, work):
    dice = random.Random(1)
    data = {
        name: [dice.choice(edges[: dice.choice([5, 99])]) for _ in range(900)]
        for name, edges in zip("ijxy", [INTS, INTS, FLOATS, FLOATS], strict=True)
    }
    swarms = pair(sums(text, {"table": np.arange(8, dtype=np.int64)}, catches=catches), 900, data)
    assert expect_alike(swarms, lambda swarm: swarm[np.arange(900)].send("go"))
    assert 100 < work["declined"] < 800


def test_it_follows_bound_objects_and_the_types_of_events(work):
    rules = SimpleNamespace(rate=2, steps=[1, 2, 3])
    swarms = pair(sums("z += rules.steps[i] * rules.rate + event.more", {"rules": rules}), 3, {"i": [0, 1, -1]})
    expect_alike(swarms, lambda swarm: swarm.send("go", more=1))
    rules.rate, rules.steps[0] = 0.5, 7
    expect_alike(swarms, lambda swarm: swarm.send("go", more=np.array([0.5, 1, 2])))
    assert (swarms[1].data.z.tolist(), work["given"], work["declined"]) == ([7.0, 7.0, 10.5], 6, 0)
    assert swarms[1].uncompiled() == []
    assert isinstance(expect_alike(swarms, lambda swarm: swarm.send("go", more="text")), DataError)
    assert "not with 'text'" in swarms[1].uncompiled()[0]


def test_a_poisson_draw_of_any_mean_stays_in_the_kernel(work):
    means = np.repeat([0, 3, 9.99, 10, 12.5, 75, 1e6, 1e15], 2000)
    plain, fast = swarms = pair(sums("n = random.poissonvariate(x); z = random()"), len(means), {"x": means})
    for swarm in swarms:
        swarm.send("go")
    assert (fast.data.n.tolist(), fast.data.z.tolist()) == (plain.data.n.tolist(), plain.data.z.tolist())
    assert (work["given"], work["declined"], fast.uncompiled()) == (len(means), 0, [])


def test_a_bound_column_is_read_as_it_was_before_the_statement():
    rules = SimpleNamespace(table=None)
    for swarm in pair(sums("n = rules.table[i]", {"rules": rules}), 3, {"i": [2, 0, 1], "n": [10, 11, 12]}):
        rules.table = swarm.data.n
        swarm.send("go")
        assert swarm.data.n.tolist() == [12, 10, 11]
    assert "a column which it also writes" in swarm.uncompiled()[0]


def test_no_text_of_a_chart_becomes_code(monkeypatch):
    sources, load = [], loading.load
    monkeypatch.setattr(kernels, "load", lambda source, letters: sources.append(source) or load(source, letters))
    for field, odd, number in (("kernel", "'\"); import os #\n", 1.5), ("zebra", "plain", 77.25)):
        document = {"chart": "odd", "data": {field: 0.0}, "fields": {"row": ["start", odd]}}
        document["on"] = {"go": {"do": f"row = {odd!r}; {field} += {number} * (row == {odd!r})"}}
        swarm = Swarm(Chart.from_dict(document), 2, compiled=True)
        swarm.send("go")
        assert (swarm.data.row.tolist(), getattr(swarm.data, field).tolist()) == ([odd] * 2, [number] * 2)
    assert len(sources) == 2 and sources[0] == sources[1]


def test_uncompiled_names_each_part_and_its_reason():
    chart = Chart.from_dict(
        {
            "chart": "wolf",
            "data": {"x": 0, "y": 0, "energy": 1.0},
            "fields": {"prey": "ref"},
            "states": {
                "hunting": {
                    "update": "energy -= 1\nif energy < 0: stop()\nelse: energy += 2\nenergy += cell.grass",
                    "poll": {"when": "valid(prey)", "do": "energy = sum(random() for o in nearby(1))"},
                }
            },
        }
    )
    chart.on("howl", do=vectorized(lambda me: None))
    found = Swarm(chart, 0, compiled=True).uncompiled()
    reasons = [
        "for `stop()`, `stop` has no",
        "`cell.grass` has no",
        "`valid` has no",
        "draws for each",
        "Python function",
    ]
    assert len(found) == len(reasons) and all(any(reason in line for line in found) for reason in reasons), found
    with pytest.raises(UsageError, match="compiled=True"):
        Swarm(chart, 0).uncompiled()
    with pytest.raises(UsageError, match="compiled is True or False"):
        Swarm(chart, 0, compiled="yes")


@pytest.mark.parametrize(
    "text", ["n = x", "z = x << 1", "if x: log.info('a')", "z = [x, y]", "n = random.paretovariate(x)"]
)
def test_what_no_swarm_can_run_is_refused_in_the_same_words(text):
    errors = [attempt(lambda flag: Swarm(sums(text), 1, compiled=flag), flag)[1] for flag in (False, True)]
    assert isinstance(errors[1], ChartError) and str(errors[1]) == str(errors[0])


# Space

BIRD = {
    "chart": "bird",
    "data": {"x": 0.0, "y": 0.0, "vx": 1.0, "crowd": 0},
    "fields": {"kind": ["rook", "crow"]},
    "states": {
        "flying": {
            "update": """
vx += mean((0.1 * o.dx + o.vx / o.distance for o in nearby(3) if o.kind == kind), default=0)
x += vx
if vx > 0: crowd = max((o.crowd for o in nearby(3)), default=0) % 5 + len(nearby(3))
"""
        }
    },
}


def flock(compiled=True, chart=None):
    world, (x, y) = (
        World(1, headless=True, space=Plane(20, 20, wrap=True)),
        np.random.default_rng(0).uniform(0, 20, (2, 150)),
    )
    data = {"x": x, "y": y, "kind": ["rook", "crow", "crow"] * 50}
    birds = Swarm(chart or Chart.from_dict(BIRD), 150, data, compiled=compiled)
    birds.attach(world, "birds")
    return world, birds


def test_sums_over_neighbours_differ_only_in_their_last_bits(work):
    (plain_world, plain), (world, birds) = flock(compiled=False), flock()
    plain_world.step(3)
    world.step(3)
    assert birds.data.crowd.tolist() == plain.data.crowd.tolist() and birds.data.crowd.max() > 10
    assert birds.data.x == pytest.approx(plain.data.x, rel=1e-9)
    assert (work["given"], work["declined"], birds.uncompiled()) == (450, 0, [])


def test_it_stays_compiled_in_snapshots_and_copies_and_after_a_rewind():
    world, birds = flock()
    world.step(2)
    saved, mark = json.loads(json.dumps(world.snapshot())), world.checkpoint()
    world.step(3)
    digest, restored = world.digest(), World.restore(saved, [birds.chart], headless=True)
    world.rewind(mark)
    for one in (world, restored):
        one.step(3)
        assert one.digest() == digest and one["birds"].data.swarm.compiled
    assert copy.deepcopy(birds).compiled
    assert "compiled" not in flock(compiled=False)[1].snapshot()


def test_without_numba_it_is_refused_but_its_snapshot_opens(monkeypatch):
    saved = flock()[1].snapshot()
    monkeypatch.setattr(compile, "find_spec", lambda name: None)
    monkeypatch.setitem(sys.modules, "numba", None)
    with pytest.raises(ImportError, match=r"fsm-actors\[fast\]"):
        flock()
    with pytest.warns(FsmWarning, match="goes on uncompiled"):
        assert not Swarm.restore(Chart.from_dict(BIRD), saved).compiled


def lookers(shape, places, radius, text, compiled):
    whole = isinstance(shape, Grid)
    fields = {"x": 0 if whole else 0.0, "y": 0 if whole else 0.0, "far": 0.0, "tag": 0, "n": 0, "a": 0.0, "b": 0.0}
    chart = Chart("looker", fields)
    chart.on("look", do=text)
    x, y = zip(*places, strict=True)
    data = {"x": list(x), "y": list(y), "far": radius, "tag": [1 << bit for bit in range(len(x))]}
    world, swarm = World(1, headless=True, space=shape), Swarm(chart, len(x), data, compiled=compiled)
    swarm.attach(world, "all")
    return swarm


MEASURED = """
x += event.step
n = sum(o.tag for o in nearby(far))
a = max((o.distance + 3 * o.dx for o in nearby(far)), default=-1); b = min((o.dy for o in nearby(far)), default=0)
x -= event.step
"""
COUNTED = "x += event.step; n = sum(o.tag for o in nearby(far)); x -= event.step"


@pytest.mark.parametrize("name", [name for name in SHAPES if name != "network"])
def test_a_search_finds_what_numpy_finds(name, work, monkeypatch):
    """Each has a bit of its own, so a sum tells exactly who was found."""
    shape, dice, found = SHAPES[name], random.Random(1), 0
    for style in ("even", "on lines", "one spot", "with strays"):
        places = scatter(shape, dice, style, 44)
        monkeypatch.setattr(index, "UNCACHED", 0 if style == "even" else 1000)
        for text in (MEASURED, COUNTED) if isinstance(shape, Grid) else (MEASURED,):
            swarms = [lookers(copy.deepcopy(shape), places, 0, text, compiled) for compiled in (False, True)]
            for radius in [*RADII, [dice.choice(RADII) for _ in places]]:
                step = dice.choice([0, 0, 1, -13])
                for swarm in swarms:
                    swarm.set(far=radius)
                    swarm.send("look", step=step)
                plain, compiled = ([getattr(swarm.data, field).tolist() for field in "nab"] for swarm in swarms)
                assert compiled == plain, (style, radius, step)
                found += sum(map(int.bit_count, plain[0]))
    assert found > 4000 and work["given"] > 1000 and work["declined"] < 5


def test_a_search_on_a_network_finds_what_numpy_finds(work):
    shape, dice = SHAPES["network"], random.Random(1)
    chart = Chart("looker", {"node": 0, "far": 0.0, "tag": 0, "n": 0})
    chart.on("look", do="n = sum(o.tag for o in nearby(far))").on("hop", do="node = 6; n = len(nearby(1))")
    data = {"node": [3] * 12 + scatter(shape, dice, "even", 32), "tag": [1 << bit for bit in range(44)]}
    swarms = pair(chart, 44, data)
    for swarm in swarms:
        swarm.attach(World(1, headless=True, space=shape), "all")
    for radius in (0, 1, [dice.choice([0.5, 1, 1.9]) for _ in range(44)], 2):
        expect_alike(swarms, lambda swarm, radius=radius: (swarm.set(far=radius), swarm.send("look")))
        assert swarms[1].data.n.max() > 1 << 40
    expect_alike(swarms, lambda swarm: swarm.send("hop"))
    assert (work["given"], len(swarms[1].uncompiled())) == (3 * 44, 2)


@pytest.mark.parametrize("layout", ["even", "a stray", "two towns", "a line", "a diagonal", "in a vast torus"])
def test_the_work_for_each_entity_does_not_grow_with_the_crowd(layout):
    x, y = np.random.default_rng(0).uniform(0, 100, (2, 40_000))
    line = np.arange(40_000) / 2
    places = {
        "a stray": (np.append(x, 1e14), np.append(y, -1e14)),
        "two towns": (x + 1e9 * (np.arange(40_000) % 2), y),
        "a line": (line, line * 0),
        "a diagonal": (line, line),
    }.get(layout, (x, y))
    shape = Plane(1e7, 1e7, wrap=True) if layout == "in a vast torus" else Plane()
    assert index.Index(Scene(shape, [SimpleNamespace(places=places)]), 1.0).room_for(1.0) < 700


def test_a_wrong_radius_and_too_many_neighbours_are_the_errors_of_numpy(monkeypatch):
    places = [(1.0, 1.0)] * 20
    swarms = [lookers(Plane(9, 9, wrap=True), places, [1.0] * 19 + [-1], MEASURED, flag) for flag in (False, True)]
    assert "a radius must be" in str(expect_alike(swarms, lambda swarm: swarm.send("look", step=0)))
    assert isinstance(expect_alike(swarms, lambda swarm: swarm[:3].send("look", step=inf)), DataError)
    monkeypatch.setattr(limits, "NEIGHBOURS", 10)
    assert "more than 10" in str(expect_alike(swarms, lambda swarm: swarm[:3].send("look", step=0)))


def test_a_scenario_compiles_a_swarm(tmp_path, work):
    (tmp_path / "ant.json").write_text(json.dumps(ANT))
    results = []
    for compiled in (False, True):
        entry = {"chart": "ant.json", "count": 40, "swarm": True, "compiled": compiled}
        (path := tmp_path / "hill.json").write_text(json.dumps({"rate": 4, "until": 3, "actors": [entry]}))
        results.append(Run(load_scenario(path)).play()["digest"])
        assert bool(work) == compiled
    assert results[0] == results[1]
