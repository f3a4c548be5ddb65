"""Under a changed chart, timers, gathers and tasks are known by what they are and never by their place alone."""

import json
import os
import subprocess
import sys
from functools import partial

import pytest

from fsm_actors import Chart, ChartError, Machine, SnapshotError, World
from fsm_actors.errors import FsmWarning
from fsm_actors.swarm import Swarm

pytestmark = pytest.mark.filterwarnings("error::fsm_actors.errors.FsmWarning", "ignore:.* starts anew")
LATER_KEYS = ("id", "does", "waits", "python", "gathers", "place", "marks")


def as_first_release(saved):
    """A snapshot without what the first release did not write."""
    if isinstance(saved, list):
        return list(map(as_first_release, saved))
    if not isinstance(saved, dict):
        return saved
    left_out = (*LATER_KEYS, "tasks") if "path" in saved else LATER_KEYS
    return {key: as_first_release(value) for key, value in saved.items() if key not in left_out}


def sms(me):
    return 4


def charge(me):
    return 30


def order(*timers):
    """Each timer is (delay, word) or (delay, word, id). It notes its word and the time."""
    chart = Chart("order", {"log": [], "soon": 4, "late": 30})
    state = chart.state("open")
    for delay, word, *given in timers:
        effect = word if callable(word) else f"log.append(('{word}', now))"
        state.after(delay, do=effect, id=given[0] if given else None)
    state.on("hold", push=chart.state("held").on("go", pop=True))
    return chart


def noting(word):
    return lambda me: me.data.log.append((word, me.now))


def carry(how, old, new, rewrite=lambda saved: saved):
    """Changes the chart after three seconds of the state's own time, and gives the log of the whole run."""
    if how == "machine":
        machine = Machine(old)
        machine.tick(1), machine.tick(1), machine.tick(1)
        machine = Machine.restore(new, rewrite(machine.snapshot()))
        for _ in range(40):
            machine.tick(1)
        return machine.data.log
    world = World(rate=1, headless=True)
    world.spawn(old, "order")
    world.step(3)
    if "paused" in how:
        world["order"].send_nowait("hold")
        world.settle()
    if "reload" in how:
        world.reload(new)
    else:
        world = World.restore(rewrite(json.loads(json.dumps(world.snapshot()))), [new], headless=True)
    world["order"].send_nowait("go")
    world.settle()
    world.step(40)
    return world["order"].data.log


every_way = pytest.mark.parametrize("how", ["machine", "restore", "reload", "paused restore", "paused reload"])
SOON, LATE = (lambda me: me.data.soon), (lambda me: me.data.late)


@every_way
@pytest.mark.parametrize(
    ("old", "new", "log"),
    [
        ([(2, "remind"), (5, "charge")], [(6, "charge")], [("remind", 2), ("charge", 6)]),
        ([(2, "remind"), (5, "charge")], [(5, "remind"), (9, "charge")], [("remind", 2), ("charge", 9)]),
        ([(LATE, "charge")], [(SOON, "sms"), (LATE, "charge")], [("sms", 4), ("charge", 30)]),
        ([(SOON, "a"), (LATE, "b")], [(LATE, "c"), (SOON, "d")], [("d", 4), ("c", 30)]),
        ([(SOON, "x"), (LATE, "x")], [(LATE, "x"), (SOON, "x")], [("x", 4), ("x", 30)]),
        ([(2, noting("remind")), (5, noting("charge"))], [(6, noting("charge"))], [("remind", 2), ("charge", 6)]),
        ([(2, "x"), (4, "x")], [(2, "x"), (7, "x")], [("x", 2), ("x", 7)]),
        ([(4, "x"), (5, "x")], [(6, "x"), (7, "x")], [("x", 6), ("x", 7)]),
        ([(2, "x"), (2, "x")], [(9, "y"), (2, "x"), (2, "x")], [("x", 2), ("x", 2), ("y", 9)]),
        ([(2, "a", "one"), (5, "b", "two")], [(7, "a", "two"), (5, "b", "one")], [("a", 2), ("a", 7)]),
        ([(2, "a", "one")], [(8, "a", "other")], [("a", 2), ("a", 8)]),
        ([(2, "a"), (5, "b")], [(6, "b", "two"), (2, "a", "one")], [("a", 2), ("b", 6)]),
        ([(9, "a")], [(SOON, "a")], [("a", 4)]),
    ],
)
def test_each_timer_keeps_its_own_time(how, old, new, log):
    assert carry(how, order(*old), order(*new)) == log


@every_way
@pytest.mark.parametrize(("soon", "late"), [(SOON, LATE), (sms, charge), ("soon", "late")])
def test_removing_a_running_timer_warns_and_leaves_its_neighbour_alone(how, soon, late):
    with pytest.warns(FsmWarning, match="the timer .* of 'open' is gone") as caught:
        assert carry(how, order((soon, "sms"), (late, "charge")), order((late, "charge"))) == [("charge", 30)]
    assert len(caught) == 1


@every_way
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([(2, "x"), (4, "x")], [(4, "x"), (6, "x")]),
        ([(2, "x"), (5, "x")], [(6, "x")]),
        ([(2, "fee 1")], [(6, "fee 2")]),
        ([(2, noting("remind"))], [(6, noting("charge"))]),
        ([("soon", "x"), ("late", "x")], [("late + 1", "x")]),
    ],
)
def test_a_doubt_that_matters_is_an_error(how, old, new):
    with pytest.raises(ChartError if "reload" in how else SnapshotError, match=r"of 'open' is new.*add an `id`"):
        carry(how, order(*old), order(*new))


@pytest.mark.parametrize(("old", "new", "end"), [(4, 6, 6), ("n + 4", "n + 6", 4)])
@pytest.mark.parametrize("move", [{"pop": True}, {"to": "idle"}])
def test_a_timer_that_only_moves_is_known_after_its_delay_has_changed(change, move, old, new, end):
    def fighter(delay):
        chart = Chart("fighter", {"n": 0})
        chart.state("idle").on("flash", push=chart.state("stunned").after(delay, **move))
        return chart

    world = World(rate=1, headless=True)
    world.spawn(fighter(old), "a").send_nowait("flash")
    world.step(3)
    world = change(world, fighter(new))
    world.step(until=lambda world: world["a"].is_in("idle"))
    assert world.now == end


def test_a_snapshot_without_ids_is_upgraded_by_adding_them_first():
    old = [(SOON, "sms"), (LATE, "charge")]
    machine = Machine(order(*old))
    saved, new = as_first_release(machine.snapshot()), order((LATE, "charge", "charge"))
    assert Machine.restore(order(*old), saved).snapshot() == machine.snapshot()
    with pytest.raises(SnapshotError, match="add an `id`"):
        Machine.restore(new, saved)
    saved = Machine.restore(order(*[(*timer, timer[1]) for timer in old]), saved).snapshot()
    with pytest.warns(FsmWarning, match="the timer 'sms'"):
        machine = Machine.restore(new, saved)
    for _ in range(40):
        machine.tick(1)
    assert machine.data.log == [("charge", 30)]


def test_a_snapshot_of_the_first_release_is_matched_as_far_as_it_tells():
    change = partial(carry, "restore", order((2, "remind"), (5, "charge")), rewrite=as_first_release)
    assert change(order((2, "remind"), (6, "charge"))) == [("remind", 2), ("charge", 6)]
    assert change(order((5, "charge"))) == [("remind", 2), ("charge", 5)]
    for new in (order((6, "charge")), order((5, "remind"), (9, "charge"))):
        with pytest.raises(SnapshotError, match="add an `id`"):
            change(new)


def test_an_unchanged_chart_opens_under_another_python_and_with_other_values_in_its_closures():
    def other_python(saved):
        for timer in saved["states"][1]["timers"]:
            timer["python"], timer["waits"] = "cpython 3.0", timer["waits"].split()[0] + " 0 0"
        return saved

    def version(*words):
        return order((lambda me: 2, noting(words[0])), (lambda me, run=words: 5, noting(words[1])))

    assert carry("machine", version("a", "b"), version("a", "b"), other_python) == [("a", 2), ("b", 5)]
    assert carry("machine", version("a", "b"), version("c", "d")) == [("a", 2), ("d", 5)]


def test_marks_are_the_same_in_every_process():
    program = """
from fsm_actors import Chart, Machine
def make(names, lock):
    return lambda me: lock and me.mode in {"a", "b", "c", "d"} and names
print(Machine(Chart("c").after(1, do=make(frozenset("wxyz"), object()))).snapshot()["states"])
"""
    runs = [os.environ | {"PYTHONHASHSEED": seed} for seed in "12"]
    first, second = (subprocess.check_output([sys.executable, "-c", program], env=env) for env in runs)
    assert first == second and b"does" in first


def test_ids_are_read_from_files_and_checked():
    def loaded(**keys):
        return Chart.from_dict({"chart": "order", "data": {"log": []}, "states": {"open": keys}})

    old, new = (loaded(after={at: [{"when": "False"}, {"id": "fee", "do": f"log.append({at})"}]}) for at in (2, 6))
    assert carry("reload", old, new) == [2]
    for keys, cause in [
        ({"after": {"1s": {"id": "x"}}, "every": {"2s": {"id": "x"}}}, "two timers have the id 'x'"),
        ({"after": {"1s": [{"id": "x"}, {"id": "y"}]}}, "has the id 'x' already"),
        ({"on": {"go": {"id": "x"}}}, "no key 'id'"),
    ]:
        with pytest.raises(ChartError, match=cause):
            loaded(**keys)
    with pytest.raises(ChartError, match="two timers have the id 'x'"):
        Machine(order((1, "a", "x"), (2, "b", "x")))
    with pytest.raises(ChartError, match="cannot be a timer's `id`"):
        order((1, "a", 7))


def test_an_id_is_no_part_of_a_digest():
    worlds = [World(headless=True), World(headless=True)]
    worlds[0].spawn(order((5, "a")))
    worlds[1].spawn(order((5, "a", "named")))
    assert worlds[0].digest() == worlds[1].digest()


@pytest.mark.parametrize(("kind", "last_sms"), [("after", 4), ("every", 40)])
@pytest.mark.parametrize("paused", [False, True])
def test_a_swarm_follows_timers_that_change_places_and_refuses_one_that_it_does_not_know(paused, kind, last_sms):
    def version(*timers):
        chart = Chart("order", {"sms": 0.0, "charge": 0.0})
        state = chart.state("open")
        for delay, field in timers:
            getattr(state, kind)(delay, do=f"{field} = now")
        state.on("hold", push=chart.state("held").on("go", pop=True))
        return chart

    swarm = Swarm(version((4, "sms"), (30, "charge")), 3)
    swarm.send("hold" if paused else "go")
    saved = swarm.snapshot()
    assert Swarm.restore(swarm.chart, as_first_release(saved)).digest() == swarm.digest()
    swarm = Swarm.restore(version((30, "charge"), (4, "sms")), saved)
    swarm.send("go")
    for _ in range(40):
        swarm.tick(1)
    assert (swarm.data.sms.tolist(), swarm.data.charge.tolist()) == ([last_sms] * 3, [30] * 3)
    with pytest.raises(SnapshotError, match="add an `id`"):
        Swarm.restore(version((30, "charge"), (9, "charge")), saved)


def gathering(*rules):
    chart = Chart("unit", {"log": [], "ready": False})
    for word, events, when in rules:
        chart.gather(events=list(events), when=when, do=f"log.append('{word}')")
    return chart


def test_gathers_of_the_same_events_keep_their_own_progress():
    rules = [("first", "ab", "not ready"), ("second", "ab", "ready")]
    machine = Machine(gathering(*rules))
    machine.send("a"), machine.send("b")
    for version in (rules, rules[::-1]):
        later = Machine.restore(gathering(*version), machine.snapshot())
        later.set(ready=True)
        later.send("a")
        assert later.data.log == ["first", "second"]


def test_a_gather_keeps_what_it_heard_when_it_is_edited_and_warns_when_it_is_lost():
    machine = Machine(gathering(("old", "ab", None)))
    machine.send("a")
    for saved in (machine.snapshot(), as_first_release(machine.snapshot())):
        later = Machine.restore(gathering(("new", "ac", None)), saved)
        later.send("c")
        assert later.data.log == ["new"]
        with pytest.warns(FsmWarning, match="a gather of '/' is gone"):
            Machine.restore(gathering(("one", "ac", None), ("two", "ad", None)), saved)


async def job(word, seconds, me):
    await me.sleep(seconds)
    me.data.log.append(word)


def working(*tasks):
    chart = Chart("unit", {"log": []})
    for task in tasks:
        chart.task(partial(job, *task))
    return chart


@pytest.mark.asyncio
@pytest.mark.parametrize("how", ["restore", "reload"])
@pytest.mark.parametrize("new", ["qs", "sq", "nqs", "s"])
async def test_tasks_of_one_name_are_told_apart(how, new):
    tasks = {"q": ("quick", 1), "s": ("slow", 5), "n": ("new", 9)}
    chart = working(*map(tasks.get, new))
    async with World(rate=1, headless=True) as world:
        log = world.spawn(working(tasks["q"], tasks["s"]), "unit").data.log
        await world.run(seconds=3)
        saved = world.snapshot()
        if how == "reload":
            world.reload(chart)
            await world.run(seconds=20)
    if how == "restore":
        async with World.restore(saved, [chart], headless=True) as world:
            await world.run(seconds=20)
            log = world["unit"].data.log
    assert log == ["quick", "slow", *["new"] * ("n" in new)]


@pytest.mark.asyncio
async def test_a_doubt_about_a_finished_task_is_an_error():
    async with World(rate=1, headless=True) as world:
        world.spawn(working(("quick", 1), ("slow", 5)))
        await world.run(seconds=3)
        with pytest.raises(ChartError, match="cannot tell which task"):
            world.reload(working(("slow", 5), ("other", 2)))


@pytest.mark.asyncio
async def test_a_task_that_may_repeat_a_finished_one_gives_a_warning():
    async def renamed_and_edited(me):
        me.data.log.append("again")

    chart = working()
    chart.task(renamed_and_edited)
    async with World(rate=1, headless=True) as world:
        world.spawn(working(("quick", 1)))
        await world.run(seconds=3)
        with pytest.warns(FsmWarning, match="may repeat the work of the finished task"):
            world.reload(chart)
