"""Snapshots under changed charts, and hot reload. Most cases run both ways, as they are one mechanism."""

from dataclasses import dataclass
from functools import partial, wraps

import pytest

from fsm_actors import Chart, ChartError, Machine, SnapshotError, UnknownName, UsageError, World
from fsm_actors.api.world import kernel_of
from fsm_actors.persist.matching import Traits
from fsm_actors.persist.world.reloading import reload
from tests.effort import scaled
from tests.kept import seeded as worlds

pytestmark = pytest.mark.filterwarnings("ignore::fsm_actors.errors.FsmWarning")  # test_renames.py looks at these


def chart(states, data=None, **top):
    return Chart.from_dict({"chart": "unit", "data": data or {"log": []}, "states": states, **top})


def noting(name, **more):
    return {"enter": f"log.append('{name}')", **more}


def start(old, *events, seconds=0, **options):
    world = World(rate=10, headless=True)
    unit = world.spawn(old, "unit", **options)
    for event in events:
        unit.send_nowait(event)
    world.step(seconds=seconds)
    return world


def seconds_until(world, state):
    began = world.now
    world.step(seconds=100, until=lambda world: world["unit"].is_in(state))
    return round(world.now - began, 6)


def test_a_state_that_is_gone_is_named_unless_it_is_renamed():
    machine = Machine(chart({"on": {"states": {"walk": {"on": {"go": "run"}}, "run": {}}}}))
    machine.send("go")
    saved, new = (
        machine.snapshot(),
        chart({"up": {"states": {"walk": {}, "sprint": {}}}, "away": {"states": {"run": {}}}}),
    )
    with pytest.raises(SnapshotError, match="'on/run' is gone from the chart 'unit'"):
        Machine.restore(new, saved)
    for renames, states in [
        ({"on": "up", "run": "sprint"}, ["up/sprint"]),
        ({"on": "up", "on/run": "up/sprint"}, ["up/sprint"]),
        ({"on/run": "up/sprint"}, ["up/sprint"]),
        ({"on": "up", "on/run": "away/run"}, ["away/run"]),
    ]:
        assert Machine.restore(new, saved, rename_states=renames).states == states
    assert Machine.restore(new, saved, rename_states={"on": "up"}, fallback=True).states == ["up/walk"]


def test_fields_are_renamed_added_dropped_and_checked():
    saved = Machine(chart({"a": {}}, {"hp": 5, "old": 1, "speed": 2, "name": "x"})).snapshot()
    new = chart({"a": {}}, {"health": 0, "fresh": 7, "speed": 0.0, "name": "y"})
    data = Machine.restore(new, saved, rename_fields={"hp": "health"}).data
    assert (data.health, data.fresh, repr(data.speed), hasattr(data, "old")) == (5, 7, "2.0", False)
    clash = chart({"a": {}}, {"name": 3})
    with pytest.raises(SnapshotError, match="'name' takes int"):
        Machine.restore(clash, saved)
    assert Machine.restore(clash, saved, fallback=True).data.name == 3


def test_an_included_chart_keeps_its_data_and_gains_the_values_of_its_include(change):
    def soldier(data, given):
        gun = Chart("gun", data=data)
        gun.state("ready").on("fire", do="ammo -= 1")
        unit = Chart("unit")
        unit.include(gun, "left", data=given)
        return unit

    world = change(start(soldier({"ammo": 6}, {}), "fire"), soldier({"ammo": 9, "range": 1}, {"range": 30}))
    assert (world["unit"].data.left.ammo, world["unit"].data.left.range) == (5, 30)


def test_new_regions_and_fallbacks_are_entered_and_kept_states_are_not(change):
    old = chart(
        {"legs": {"states": {"stand": {"on": {"go": "run"}}, "run": {}}}, "head": noting("head")}, parallel=True
    )
    legs = noting("legs", states={"stand": noting("stand", after={"1s": "sit"}), "sit": {}})
    hands = noting("hands", setup="log.append('setup')", states={"empty": noting("empty")})
    world = change(
        start(old, "go", seconds=5), chart({"hands": hands, "legs": legs, "head": noting("head")}, parallel=True)
    )
    assert world["unit"].states == ["hands/empty", "legs/stand", "head"]
    assert world["unit"].data.log == ["head", "setup", "hands", "empty", "stand"]
    assert seconds_until(world, "sit") == 1


@pytest.mark.parametrize(
    ("timers", "left"),
    [
        ({"after": {"5s": "b"}}, 3),
        ({"after": {"9s": "b"}}, 7),
        ({"after": {"1s": "b"}}, 0.1),
        ({"after": {"7s": "a", "6s": "b"}}, 4),
        ({"every": {"3s": "b"}}, 3),
        ({"after": {"5s": {"do": "log.clear()"}, "len(log) + 4": "b"}}, 2),
    ],
)
def test_a_timer_keeps_the_time_that_it_has_spent(change, timers, left):
    world = start(chart({"a": {"after": {"5s": "b"}}, "b": {}}), seconds=2)
    assert seconds_until(change(world, chart({"a": timers, "b": {}})), "b") == left


def test_a_timer_that_has_fired_does_not_fire_again_and_a_period_can_change(change):
    def version(period):
        return chart(
            {"a": {"after": {"1s": {"do": "log.append('once')"}}, "every": {period: {"do": "log.append(me.now)"}}}}
        )

    world = change(start(version("2s"), seconds=3), version("3s"))
    world.step(seconds=5)
    assert world["unit"].data.log == ["once", 2.0, 5.0, 8.0]


def test_stacks_and_their_timers_carry_over(change):
    def version(delay, name="work"):
        return chart(
            {
                name: noting(name, after={delay: "done"}, on={"eat": {"push": "eat"}}),
                "eat": {"on": {"full": {"pop": True}}},
                "done": {},
            }
        )

    for new, stack, log, left in [
        (version("6s"), "work", ["work"], 4),
        (version("6s", "job"), "job", ["work", "job"], 6),
    ]:
        world = start(version("5s"), seconds=2)
        world["unit"].send_nowait("eat")
        world.step(seconds=10)
        world = change(world, new)
        assert (world["unit"].stacks, world["unit"].data.log) == ({"/": [[stack]]}, log)
        world["unit"].send_nowait("full")
        assert seconds_until(world, "done") == left


def test_a_paused_actor_stays_paused_and_loses_no_time(change):
    world = start(chart({"a": {}}), seconds=1)
    world["unit"].pause()
    world.step(seconds=5)
    world = change(world, chart({"new": {"after": {"2s": "b"}}, "b": {}}))
    world.step(seconds=5)
    world["unit"].resume()
    assert seconds_until(world, "b") == 2


def test_subscriptions_and_updates_follow_the_new_chart(change):
    hear = {"*": {"do": "log.append(event.type)"}}
    world = start(chart({"a": {"subscribe": ["old"], "on": hear}}))
    world = change(world, chart({"a": {"subscribe": ["new"], "on": hear, "update": "log.append('tick')"}}))
    world.publish("old")
    world.publish("new")
    world.step()
    assert world["unit"].data.log == ["new", "tick"]


def test_a_restart_after_a_change_uses_the_spawn_arguments_that_still_fit(change):
    fail = {"a": {"on": {"fail": {"do": "hp = 1 // 0"}}}}
    world = start(chart(fail, {"hp": 1, "old": 1}), data={"hp": 5, "old": 5}, on_error="restart")
    world["unit"].set(old=3, hp=2)
    world = change(world, chart(fail, {"hp": 1}))
    world["unit"].send_nowait("fail")
    world.step()
    assert (world["unit"].data.hp, world.stats.restarts) == (5, 1)


@pytest.mark.parametrize("seed", range(scaled(2)))
def test_reloading_the_same_chart_again_and_again_changes_no_outcome(seed):
    def run(reloads):
        charts = [worlds.random_chart(f"{seed}{name}", [*worlds.SOLO, worlds._tell], name) for name in "ab"]
        world = World(rate=10, seed=seed, headless=True, max_rounds=3)
        for number in range(4):
            world.spawn(charts[number % 2], on_error="resume")
        for tick in range(5, 60, 5):
            while world.tick < tick:
                world.step()
                for actor in world.actors:
                    actor.send_nowait(world.random.choice(worlds.EVENTS))
            if reloads:
                world.reload(worlds.random_chart(f"{seed}a", [*worlds.SOLO, worlds._tell], "a"))
        return world.digest()

    assert run(True) == run(False)


@pytest.mark.parametrize("seed", range(scaled(3)))
def test_any_chart_can_be_reloaded_under_any_other(seed):
    world = worlds.random_world(seed, worlds.random_charts(seed))
    for version in range(1, 5):
        worlds.run_to(world, 12 * version, seed)
        charts = worlds.random_charts(f"{seed}/{version}")
        for new in charts:
            before = world.digest()
            try:
                world.reload(new)
            except ChartError as error:
                assert "add an `id`" in str(error) and world.digest() == before
                reload(kernel_of(world), new, by_place=True)
        assert World.restore(world.snapshot(), charts).digest() == world.digest()


def test_a_reload_works_from_a_tick_hook_and_keeps_values_that_cannot_be_saved():
    world, socket = start(chart({"a": {"update": "n += 1"}}, {"n": 0, "socket": None})), object()
    data = world["unit"].data
    data.socket = socket
    new = chart({"a": {"update": "n += 100"}}, {"n": 0, "socket": None})
    world.before_tick(lambda world: world.tick == 2 and world.reload(new))
    world.step(4)
    assert (world["unit"].data, data.n, data.socket) == (data, 202, socket)


def test_a_reload_that_fails_changes_nothing():
    @dataclass
    class Strict:
        log: list
        needed: int

    world = start(chart({"a": {"on": {"go": "b"}}, "b": {}}))
    before, strict, broken = world.snapshot(), Chart("unit", data=Strict), Chart("unit")
    broken.state("a").on("go", to="nowhere")
    for new, words in [(strict, "'needed' has no default"), (broken, "nowhere")]:
        with pytest.raises(ChartError, match=words):
            world.reload(new)
    assert world.snapshot() == before


@pytest.mark.asyncio
async def test_tasks_and_handlers_run_on_through_a_reload():
    log = []

    async def work(me):
        log.append("start")
        await me.sleep(2)
        me.data.log.append("worked")

    async def doomed(me):
        try:
            await me.sleep(100)
        finally:
            log.append("cancelled")

    def version(target, extra):
        unit = Chart("unit", data={"log": []}, parallel=True)
        main = unit.state("main")
        main.state("a").task(work, done=target)
        main.state(target)
        if extra:
            unit.state("extra").task(doomed)

        @main.handle("think")
        async def think(me):
            await me.sleep(1)
            return me.is_in("a")

        return unit

    async with World(rate=10, headless=True) as world:
        unit = world.spawn(version("b", True), "unit")
        await world.run(seconds=0.5)
        world.after_tick(lambda world: world.tick == 10 and world.reload(version("c", False)))
        assert await unit.ask("think") is True
        await unit.wait_for("c")
        assert (world.now, log, unit.data.log) == (2, ["start", "cancelled"], ["worked"])


def test_a_field_is_renamed_only_where_its_new_name_is_and_a_misspelt_one_is_refused():
    world, wall = start(Chart("unit", data={"hp": 1}), data={"hp": 5}), Chart("wall", data={"hp": 1})
    world.spawn(wall, "wall", {"hp": 7})
    restore = partial(World.restore, world.snapshot(), [Chart("unit", data={"health": 1}), wall])
    later = restore(rename_fields={"hp": "health"})
    assert (later["unit"].data.health, later["wall"].data.hp) == (5, 7)
    with pytest.raises(UnknownName, match="did you mean 'health'"):
        restore(rename_fields={"hp": "helth"})
    with pytest.raises(UsageError, match="rename_states takes names"):
        restore(rename_states=[("a", "b")])


def test_data_of_a_subclass_stays_so_through_a_reload_and_a_restart():
    @dataclass
    class Body:
        hp: int = 1

    class Boss(Body):
        pass

    def version():
        return Chart("unit", data=Body).on("fail", do="hp = 1 // 0")

    world = start(version(), data=Boss(), on_error="restart")
    world.reload(version())
    assert type(world["unit"].data) is Boss
    world["unit"].send_nowait("fail")
    world.step()
    assert (type(world["unit"].data), world.stats.restarts) == (Boss, 1)


def _chiming(word):
    async def chime(me):
        await me.sleep(2)
        me.data.log.append(word)

    return chime


def _decorated(function):
    @wraps(function)
    async def wrapper(me):
        await function(me)

    return wrapper


@pytest.mark.asyncio
@pytest.mark.parametrize("wrap", [lambda function: function, _decorated, partial])
@pytest.mark.parametrize(("word", "end"), [("old", 2), ("new", 3)])
async def test_a_task_starts_anew_only_if_something_that_it_uses_has_changed(wrap, word, end):
    def version(word):
        unit = chart({"a": {}, "b": {}})
        unit["a"].task(wrap(_chiming(word)), done="b")
        return unit

    async with World(rate=10, headless=True) as world:
        unit = world.spawn(version("old"))
        await world.run(seconds=1)
        world.reload(version(word))
        await unit.wait_for("b")
        assert (unit.data.log, world.now) == ([word], end)


@pytest.mark.asyncio
async def test_a_task_that_holds_states_of_the_old_chart_starts_anew():
    def version():
        unit = Chart("unit")
        first, second = unit.state("a"), unit.state("b")

        @first.task
        async def move_on(me):
            await me.sleep(2)
            me.goto(second)

        return unit

    async with World(rate=10, headless=True) as world:
        unit = world.spawn(version())
        await world.run(seconds=1)
        world.reload(version())
        await unit.wait_for("b")
        assert world.now == 3


def test_matching_timers_costs_in_line_with_their_number(monkeypatch):
    def version(first):
        return chart({"a": {"after": {f"{first + number}s": "b" for number in range(200)}}, "b": {}})

    world, looks, may_be, clues = start(version(1)), [], Traits.may_be, Traits.clues
    monkeypatch.setattr(Traits, "may_be", lambda *pair: looks.append(pair) or may_be(*pair))
    monkeypatch.setattr(Traits, "clues", lambda one: looks.append(one) or clues(one))
    world.reload(version(1.5))
    assert 200 <= len(looks) < 10 * 200
    assert seconds_until(world, "b") == 1.5


def test_a_machine_polls_after_a_restore_under_a_chart_that_has_not_run_yet():
    def version():
        return chart({"a": {"poll": {"when": "me.now > 1", "to": "b"}}, "b": {}})

    machine = Machine.restore(version(), Machine(version()).snapshot())
    machine.tick(2)
    assert machine.states == ["b"]


def test_a_state_that_gains_a_poll_begins_to_poll(change):
    world = change(
        start(chart({"a": {}, "b": {}})), chart({"a": {"poll": {"when": "me.now >= 1", "to": "b"}}, "b": {}})
    )
    assert seconds_until(world, "b") == 1
