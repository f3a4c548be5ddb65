"""Checkpoints. That a rewound run goes on as the first did is shown for all features by `tests/worlds`."""

import asyncio
import copy
import gc
import itertools
import logging
import operator
import random
import threading
import tracemalloc
import weakref
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from functools import cached_property, partial
from io import StringIO
from types import SimpleNamespace

import numpy as np
import pytest

from fsm_actors import Chart, Grid, Observer, SnapshotError, UsageError, World, transient
from fsm_actors.scenario import Run, load_scenario
from fsm_actors.store import record
from fsm_actors.swarm import Swarm


def counter(step=1, name="n"):
    chart = Chart("counter", {name: 0, "held": None})
    chart.state("counting").on_update(f"{name} += {step}")
    chart.state("done", final=True)
    chart.on("finish", to="done")
    return chart


@pytest.fixture
def world():
    return World(rate=10, headless=True, timing="tick")


def test_marks_serve_many_times_in_any_order_and_references_follow(world):
    first = world.spawn(chart := counter(), "first")
    early = world.checkpoint()
    world.step(3)
    first.send_nowait("finish")
    second = world.spawn(chart, "second")
    world.step(2)
    late, digest = world.checkpoint(), world.digest()
    for _ in range(2):
        world.rewind(early)
        assert (world.tick, world.actors, first.data.n, first.outcome, second.alive) == (0, [first], 0, None, False)
        namesake = world.spawn(chart, "second")
        world.step(9)
        world.rewind(late)
        assert (world.digest(), world.actors, second.data.n, namesake.alive) == (digest, [second], 2, False)
        assert (first.alive, first.outcome, first.data.n) == (False, "done", 3)
    assert (late.tick, late.now) == (5, 0.5)


class Plain:
    def __init__(self):
        self.items = [1]

    @cached_property
    def total(self):
        return sum(self.items)


class Slotted:
    __slots__ = ("full", "empty")

    def __init__(self):
        self.full = [1]


@dataclass(frozen=True, slots=True)
class Frozen:
    items: list


class Keyword:
    __slots__ = ("from",)


class Label(str):
    pass


def unevenly_set():
    pair = [Slotted(), Slotted()]
    pair[1].empty = 1
    return pair


def loop():
    (items := []).append(items)
    return items


@pytest.mark.parametrize(
    ("make", "change", "look"),
    [
        (lambda: ([{"a": {1}}],), lambda v: v[0][0]["a"].add(2), repr),
        (lambda: deque([1, 2], 2), lambda v: v.append(3), repr),
        (lambda: OrderedDict(a=1, b=2), lambda v: v.move_to_end("a"), repr),
        (lambda: Counter("aab"), lambda v: v.update("bc"), repr),
        (lambda: defaultdict(lambda: 0), lambda v: v["new"], dict),
        (lambda: bytearray(b"ab"), lambda v: v.extend(b"c"), bytes),
        (lambda: random.Random(1), lambda v: v.random(), lambda v: v.getstate()),
        (lambda: np.arange(6).reshape(2, 3)[:, 1], lambda v: v.fill(9), repr),
        (lambda: SimpleNamespace(a=1), lambda v: (delattr(v, "a"), setattr(v, "b", 2)), repr),
        (Plain, lambda v: (v.items.append(5), v.total), lambda v: repr(vars(v))),
        (Slotted, lambda v: (v.full.clear(), setattr(v, "empty", 1)), lambda v: (v.full[:], hasattr(v, "empty"))),
        (lambda: Frozen([1]), lambda v: v.items.clear(), repr),
        (loop, lambda v: v.append(1), len),
        (lambda: [Slotted(), Slotted()], lambda v: setattr(v[1], "empty", 1), lambda v: hasattr(v[1], "empty")),
        (unevenly_set, lambda v: delattr(v[1], "empty"), lambda v: [hasattr(one, "empty") for one in v]),
        (Keyword, lambda v: setattr(v, "from", 1), lambda v: hasattr(v, "from")),
        (lambda: Label("a"), lambda v: setattr(v, "uses", 1), lambda v: repr(vars(v))),
    ],
)
def test_a_value_gets_its_content_back_and_stays_shared(world, make, change, look):
    one, other = world.spawn(chart := counter()), world.spawn(chart)
    one.data.held = other.data.held = world.shared.held = value = make()
    mark, before = world.checkpoint(), look(value)
    for _ in range(2):
        change(value)
        assert look(value) != before
        one.data.held = world.shared = None
        world.rewind(mark)
        assert one.data.held is other.data.held is world.shared.held is value
        assert look(value) == before


class Deck:
    drawn = 0

    def draw(self):
        self.drawn += 1
        return self.drawn


def counting():
    count = 0

    def draw():
        def add():
            nonlocal count
            count += 1

        add()
        return count

    return draw


def with_an_attribute():
    def draw():
        draw.count += 1
        return draw.count

    draw.count = 0
    return draw


DRAWS = {
    "method": lambda: Deck().draw,
    "built-in method": lambda: random.Random(1).random,
    "slot wrapper": lambda: partial(bytearray(b"a").__iadd__, b"b"),
    "partial of a method": lambda: partial(Deck().draw),
    "partial's argument": lambda: partial(Deck.draw, Deck()),
    "partial's keyword": lambda: partial(Deck.draw, self=Deck()),
    "closure": lambda: (deck := Deck()) and (lambda: deck.draw()),
    "nonlocal": counting,
    "default": lambda: lambda deck=Deck(): deck.draw(),  # noqa: B008
    "keyword default": lambda: lambda *, deck=Deck(): deck.draw(),  # noqa: B008
    "function's attribute": with_an_attribute,
    "default factory": lambda: partial(defaultdict(Deck().draw).__missing__, "key"),
    "Generator": lambda: partial(np.random.default_rng(1).integers, 1000, dtype="u4"),
    "Generator's method": lambda: np.random.Generator(np.random.MT19937(1)).random,
    "Generator's children": lambda: partial(lambda rng: rng.spawn(1)[0].random(), np.random.default_rng(1)),
    "RandomState": lambda: np.random.RandomState(1).normal,
}


@pytest.mark.parametrize("kind", DRAWS)
def test_what_a_callable_leads_to_goes_back(world, kind):
    draw = world.spawn(counter()).data.held = DRAWS[kind]()
    draw()
    mark = world.checkpoint()
    first = [repr(draw()) for _ in range(3)]
    assert len(set(first)) == 3
    for _ in range(2):
        world.rewind(mark)
        assert [repr(draw()) for _ in range(3)] == first


def test_library_functions_types_and_loggers_are_constants(world):
    logger = logging.Logger("game")
    logger.addHandler(logging.StreamHandler())
    world.shared.held = [np.mean, np.add, str.lower, operator.itemgetter(0), list[int], int | None, ..., logger.info]
    mark = world.checkpoint()
    logger.setLevel("ERROR")
    world.rewind(mark)
    assert logger.level == logging.ERROR


def test_a_variable_that_a_function_only_reads_keeps_its_value(world):
    speed = 1
    world.shared.policy = lambda: (speed, mark)
    mark = world.checkpoint()
    speed = 2
    world.rewind(mark)
    assert world.shared.policy() == (2, mark)


@pytest.mark.parametrize("registered", [False, True])
def test_a_key_that_has_changed_is_found_again(world, registered):
    @dataclass(unsafe_hash=True)
    class Cell:
        x: int

    chart, cell = counter(), Cell(1)
    if registered:
        chart.register(Cell, save=lambda cell: cell.x, load=Cell)
    tables = world.spawn(chart).data.held = [{cell}, {cell: 1}, OrderedDict({cell: 1})]
    mark = world.checkpoint()
    for table in tables:
        table.clear()
    cell.x = 2
    world.rewind(mark)
    assert [Cell(1) in table for table in tables] == [True] * 3


def test_callables_follow_an_object_that_load_replaces(world):
    chart, text = counter(), StringIO()
    chart.register(StringIO, save=StringIO.getvalue, load=lambda saved: StringIO(saved))
    writers = [text.write, partial(StringIO.write, text), lambda s: text.write(s), lambda s, to=text: to.write(s)]
    ref = world.spawn(chart)
    ref.data.held = [text, *writers]
    mark = world.checkpoint()
    for _ in range(3):
        for write in ref.data.held[1:]:
            write("a")
        assert ref.data.held[0].getvalue() == "aaaa"
        world.rewind(mark)


@pytest.mark.parametrize("slots", [False, True])
def test_transient_fields_are_left_as_they_are(world, slots):
    @dataclass(slots=slots)
    class Data:
        log: list = field(default_factory=list)
        sprite: object = transient(default_factory=threading.Lock)

    data = world.spawn(Chart("unit", Data)).data
    mark = world.checkpoint()
    data.log.append(1)
    data.sprite = "new"
    world.rewind(mark)
    assert (data.log, data.sprite) == ([], "new")


def test_registered_classes_go_back_through_their_functions(world):
    class Guarded:
        def __init__(self, count):
            self.count, self.lock = count, threading.Lock()

    chart = counter()
    chart.register(Guarded, save=lambda one: one.count, load=Guarded)
    chart.register(StringIO, save=StringIO.getvalue, load=StringIO)
    ref = world.spawn(chart)
    ref.data.held = [guarded := Guarded(1), (text := StringIO("a"),), text]
    mark = world.checkpoint()
    for _ in range(2):
        guarded.count += 1
        ref.data.held[2].write("b")
        world.rewind(mark)
        same, (inner,), outer = ref.data.held
        assert (same is guarded, guarded.count, inner is outer, outer.getvalue()) == (True, 1, True, "a")


def test_hooks_and_observers_stay_and_a_hook_may_take_marks(world):
    steps, marks, beats = [], {}, []

    class Watcher(Observer):
        def on_step(self, step):
            steps.append(step)

    ref = world.spawn(counter())
    world.after_tick(lambda world: marks.update({("after", world.tick): world.checkpoint()}))
    world.before_tick(lambda world: marks.update({("before", world.tick): world.checkpoint()}))
    world.step(6)
    world.observe(Watcher())
    world.after_tick(lambda world: beats.append(world.tick), every=0.2)
    for when in ("before", "after"):
        world.rewind(marks[when, 3])
        world.step(3)
        assert (world.tick, ref.data.n) == (6, 6)
    ref.send_nowait("finish")
    world.step()
    assert beats == [4, 6, 4, 6] and steps


def test_a_reload_is_undone(world):
    ref = world.spawn(old := counter())
    mark = world.checkpoint()
    for new in (counter(10), counter(10, "m")):
        world.reload(new, rename_fields={"n": "m"} if "m" in repr(world.spawn(new).data) else None)
        world.step()
        world.rewind(mark)
        world.step()
        assert (ref.chart, ref.data, len(world.actors)) == (old, World().spawn(old, data={"n": 1}).data, 1)


def test_a_delayed_send_is_pending_only_if_it_was_at_the_mark(world):
    chart, handles = counter(), []
    chart.on("arm", do=lambda me: handles.append(me.send_after(1, me.ref, "finish")))
    (ref := world.spawn(chart)).send_nowait("arm")
    world.step()
    mark = world.checkpoint()
    handles[0].cancel()
    ref.send_nowait("arm")
    world.step()
    world.rewind(mark)
    assert [handle.pending for handle in handles] == [True, False]
    handles[1].cancel()
    world.step(seconds=2)
    assert ref.outcome == "done"


def test_a_swarm_goes_back_in_place_and_one_attached_since_is_free_again(world):
    chart = Chart("cell", {"n": 0})
    chart.state("growing").on_update("n += 1")
    old, new = Swarm(chart, 3), Swarm(chart, 3)
    old.attach(world, "old")
    column, mark = old.data.n, world.checkpoint()
    for _ in range(2):
        new.attach(world, "new")
        world.step(2)
        world.rewind(mark)
        assert (column.tolist(), world.counts()) == ([0, 0, 0], {"growing": 3})


def test_the_index_of_a_space_is_not_copied_and_is_built_again():
    chart = Chart("walker", {"x": 0, "y": 0, "speed": 0, "near": 0})
    chart.state("walking").on_update("near = count(True for o in nearby(1))\nx += speed")
    world = World(headless=True, space=Grid(500, 500), timing="tick")
    still, _ = world.spawn(chart), world.spawn(chart, data={"speed": 1})
    world.step()
    world.checkpoint()
    tracemalloc.start()
    mark, (size, _) = world.checkpoint(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size < 500 * 500
    for _ in range(2):
        for near in (1, 0, 0):
            world.step()
            assert still.data.near == near
        world.rewind(mark)


def test_an_actor_of_another_world_is_not_rewound(world):
    world.shared.stranger = stranger = (other := World(headless=True)).spawn(counter())
    mark = world.checkpoint()
    other.step(2)
    world.rewind(mark)
    assert (other.tick, stranger.data.n) == (2, 2)


@pytest.mark.parametrize("timing", ["tick", "exact"])
def test_the_events_of_a_scenario_come_again(tmp_path, timing):
    (tmp_path / "unit.yaml").write_text("data: {n: 0}\non: {hit: {do: n += 1}}\n")
    events = "[{at: 1s, to: a, send: hit}, {at: 2s, to: a, send: hit}]"
    text = f"timing: {timing}\nactors: [{{chart: unit.yaml, name: a}}]\nevents: {events}\n"
    (tmp_path / "scenario.yaml").write_text(text)
    world = Run(load_scenario(tmp_path / "scenario.yaml")).world
    world.step(seconds=1.5)
    mark = world.checkpoint()
    for _ in range(2):
        world.step(seconds=2)
        assert world["a"].data.n == 2
        world.rewind(mark)


def test_a_world_and_its_marks_are_freed():
    world = World(headless=True)
    world.spawn(counter())
    world.rewind(world.checkpoint())
    handle = weakref.ref(world)
    del world
    gc.collect()
    assert handle() is None


# Refusals


def test_a_value_that_cannot_go_back_is_named(world):
    ref = world.spawn(counter(), "unit")
    for value in (threading.Lock(), iter([]), (n for n in ()), world.channel(), zlib.compressobj()):
        for ref.data.held in ({"deep": [value]}, value.__repr__, partial(print, value), lambda v=value: v):
            with pytest.raises(SnapshotError, match=f"field 'held' of the actor 'unit' holds a {type(value).__name__}"):
                world.checkpoint()
    ref.data.held = defaultdict(itertools.count().__next__)
    with pytest.raises(SnapshotError, match=r"holds a count.*instead of an iterator"):
        world.checkpoint()
    ref.data.held, world.shared.out = None, StringIO()
    with pytest.raises(SnapshotError, match=r"world\.shared\.out holds a StringIO"):
        world.checkpoint()


def test_misuse_is_refused(world, tmp_path):
    mark = world.checkpoint()
    with pytest.raises(UsageError, match="another world"):
        World().rewind(mark)
    with pytest.raises(UsageError, match="takes what"):
        world.rewind(world.snapshot())
    with pytest.raises(TypeError, match="snapshot"):
        copy.deepcopy(mark)
    with record(world, tmp_path / "run.db"):
        for call in (world.checkpoint, lambda: world.rewind(mark)):
            with pytest.raises(UsageError, match="being recorded"):
                call()
    world.after_tick(lambda world: world.rewind(mark))
    with pytest.raises(UsageError, match="own hooks"):
        world.step()


@pytest.mark.asyncio
@pytest.mark.parametrize("cause", ["task", "async handler", "the reply of", "to be in"])
async def test_coroutines_and_open_waits_are_refused_until_they_end(cause):
    world = World(rate=1000)

    async def nap(me):
        await me.sleep(0.03)

    chart = Chart("unit")
    chart.state("idle").on("task", to="busy")
    chart.state("busy").task(nap, done="idle")
    chart.handle("async handler")(nap)
    chart.on("later", do=lambda me: me.reply_later())
    async with world:
        ref, mark = world.spawn(chart, "unit"), world.checkpoint()
        waits = {"the reply of": lambda: ref.ask("later"), "to be in": lambda: ref.wait_for("busy")}
        if cause in waits:
            waiting = asyncio.create_task(waits[cause]())
            await asyncio.sleep(0)
        else:
            ref.send_nowait(cause)
            await world.run(ticks=1)
        for call in (world.checkpoint, lambda: world.rewind(mark)):
            with pytest.raises(SnapshotError, match=f"{cause} .*'unit'|'unit' {cause}"):
                call()
        if cause in waits:
            waiting.cancel()
        await world.run(seconds=0.04)
        world.rewind(mark)
        assert world.tick == 0


@pytest.mark.asyncio
async def test_a_live_world_ticks_on_and_a_sleep_of_the_host_outlives_the_rewind():
    async with World(rate=1000) as world:
        ref, mark = world.spawn(counter()), world.checkpoint()
        await world.run(ticks=3)
        sleeper = asyncio.create_task(world.sleep(0.02))
        await asyncio.sleep(0)
        world.rewind(mark)
        assert world.tick == 0
        await sleeper
        assert ref.data.n == world.tick >= 23
