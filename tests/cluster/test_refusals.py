"""What shards cannot do alike is an error that says so, even if the actor swallows it."""

import pytest

from fsm_actors import FsmWarning, UsageError
from tests.cluster.support import alone, program, sharded

WORLD = """
import contextlib

chart, other = Chart("doer"), Chart("other")
SEEN = []

class Totals:
    count = 0

slow = Chart("slow")

@slow.handle("question")
async def answer(me):
    return await me.ask("a", "question")

@chart.state("idle").handle("go")
def go(me):
    b = me.data.b
    with contextlib.suppress(Exception):
        {deed}

other.on("go", do=lambda me: me.stop() if me.data.quits else None)

def setup(world):
    world.shared.counts = {{"n": 0}}
    b = world.spawn(other, "b", {{"quits": {quits}}}, mailbox=2)
    world.spawn(chart, "a", {{"b": b, "dice": None}}).data.market = b.data.market = {{"price": 1}}
    {setup}
"""
EVENTS = "until: 0.5s\nevents: [{at: 0.2s, to: '*', send: go}]"


def world(deed="pass", setup="pass", quits=False, more=""):
    return program(WORLD.format(deed=deed, setup=setup, quits=quits) + more, EVENTS)


@pytest.mark.parametrize(
    ("deed", "message"),
    [
        ("b.data.quits", "read the data of 'b', which is on another shard"),
        ("me.world['b'].is_in('/')", "read the states of 'b'"),
        ("b.states", "read the states of 'b'"),
        ("b.alive", "read `alive` of 'b'"),
        ("b.reason", "read the `reason` or `error` of 'b'"),
        ("me.shared.x = 1", "write to me.shared"),
        ("me.shared.counts['n'] += 1", "write to me.shared"),
        ("me.world.shared = 3", "replace world.shared"),
        ("SEEN.append(1)", "change a global"),
        ("Totals.count += 1", "change a global"),
        ("me.data.market['price'] = 2", "an object that is in the data of actors on several shards"),
        ("me.world.random.random()", "draw from world.random"),
        ("me.world.actors", "look at all actors"),
        ("me.world.select('other')", "look at all actors"),
        ("me.world.counts()", "look at all actors"),
        ("me.world.digest()", "look at all actors"),
        ("me.world.stats", "use world.stats"),
        ("me.world.checkpoint()", "take a checkpoint"),
        ("me.world.spawn(other)", "world.spawn with no name"),
        ("me.world.after_tick(print)", "add a tick hook"),
        ("me.spawn(Chart('fresh'))", "the chart 'fresh', which the other shards do not have"),
        ("me.spawn(slow)", "async handlers or tasks .nor ask., and the chart 'slow' has `answer`"),
        ("me.send(b, 'x', f=lambda: 0)", "carry to another shard what 'a' sent"),
        ("[b.send_nowait('x') for _ in range(3)]", "the mailbox of 'b' may be full"),
        ("b.send_threadsafe('x')", "send_threadsafe"),
    ],
)
def test_an_actor_is_refused(deed, message):
    with pytest.raises(UsageError, match=f"a sharded world cannot .*{message}.*; .*, or run it without shards"):
        sharded(world(deed), 2)


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("world.spawn(slow)", "async handlers or tasks"),
        ("world.after_tick(lambda world: world.counts())", "look at all actors"),
        ("world.before_tick(lambda world: b.data)", "read the data of 'b'"),
        ("ticks = []; world.after_tick(lambda world: ticks.append(1))", "a hook closes over"),
        ("n = []; c = Chart('c'); c.on_update(lambda me: n.append(1)); world.spawn(c)", "a hook closes over"),
        ("world.observe(Observer())", "observers"),
        ("world.after_tick(lambda world: world.rewind(world.checkpoint()))", "take a checkpoint, as the other shards"),
        ("b.data.noise = __import__('os').urandom(8)", "makes another world each time"),
        (
            "from fsm_actors.swarm import Swarm; c = Chart.from_dict({'states': {'s': {}}}); "
            "Swarm(c, 3).attach(world, 'crowd')",
            "the swarm 'crowd'",
        ),
    ],
)
def test_a_setup_is_refused(setup, message):
    with pytest.raises(UsageError, match=f"a sharded world cannot .*{message}"):
        sharded(world(setup=setup), 2)


@pytest.mark.parametrize("deed", ["me.data.dice = 'b' in me.world", "me.world.spawn(other, 'b', {'quits': False})"])
def test_a_name_that_changes_hands_in_the_same_round_is_refused(deed):
    assert sharded(world(deed), 2) == alone(world(deed))
    with pytest.raises(UsageError, match="the name 'b' in the round in which another shard starts or ends it"):
        sharded(world(deed, quits=True), 2)


def test_a_write_to_shared_that_the_next_actor_undoes_is_refused():
    flip = "me.shared.counts['n'] ^= 1"
    with pytest.raises(UsageError, match=r"write to me\.shared"):
        sharded(world(flip, "world.spawn(chart, 'c', {'b': b})"), 2)


def test_measure_cannot_read_a_transient_field():
    more = """
import dataclasses
Data = dataclasses.make_dataclass("Data", [("index", int, transient(default=0))])
measure = lambda world: {"next": world["c"].data.index + 1}
"""
    with pytest.raises(UsageError, match="read a transient field in `measure`"):
        sharded(world(setup="world.spawn(Chart('c', data=Data), 'c')", more=more), 2)


@pytest.mark.parametrize(
    "deed",
    [
        "me.data.dice = me.shared.counts['n'] + len(SEEN) + me.data.market['price']",
        "me.data.dice = [b.name, b == me.world['b'], repr(b.chart)]",
        "b.set(quits=True)",
        "me.world.stop()",
    ],
)
def test_what_is_the_same_everywhere_is_allowed(deed):
    assert sharded(world(deed), 2) == alone(world(deed)) != alone(world())


def test_neighbours_on_one_shard_may_read_each_other():
    scenario = world("me.data.dice = b.data.quits", more="shard_of = lambda name, shards: 1")
    assert sharded(scenario, 2)["actors"]["a"]["data"]["dice"] is False


@pytest.mark.parametrize("answer", [2, -1, None, "0"])
def test_a_wrong_placement_is_named(answer):
    with pytest.raises(UsageError, match=r"shard_of\('a', 2\) gave .*from 0 to 1"):
        sharded(world(), 2, shard_of=lambda *_: answer)


@pytest.mark.parametrize(
    "counter",
    [
        "draw = itertools.count().__next__",
        "draw = (n for n in range(9)).__next__",
        "def both():\n    yield 1\n    yield 1\nnumbers = both()\nnext(numbers)\ndraw = numbers.__next__",
        "class Ids:\n    _last = 0\ndef draw():\n    Ids._last += 1",
        "class Ids:\n    @staticmethod\n    def draw(seen=[]):\n        seen.append(1)\ndraw = lambda: Ids.draw()",
        "def draw():\n    draw.last += 1\ndraw.last = 0",
        "def draw(*, seen=[]):\n    seen.append(1)",
    ],
)
def test_a_counter_is_a_global_wherever_it_hides(counter):
    more = f"import itertools\n{counter}"
    assert sharded(world(more=more), 2) == alone(world(more=more))
    with pytest.raises(UsageError, match="change a global"):
        sharded(world("draw()", more=more), 2)


def test_the_cache_of_a_decorator_is_no_write():
    scenario = world("shown(1)", more="import functools\n@functools.singledispatch\ndef shown(value): pass")
    assert sharded(scenario, 2) == alone(scenario)


@pytest.mark.parametrize("module", ["random", "numpy.random"])
def test_a_draw_from_a_global_generator_gives_one_warning(module, recwarn):
    more = f"import {module}\n{module}.random()"
    sharded(world(more=more), 2)
    assert not recwarn
    with pytest.warns(FsmWarning, match=f"global generator of `{module}`.*me.random") as heard:
        sharded(world(f"{module}.random()", more=more), 2)
    assert len(heard) == 1


@pytest.mark.parametrize(
    ("top", "setup", "deed", "message"),
    [
        ("resources: {desk: {capacity: 2}}", "pass", "pass", "the resource 'desk'"),
        ("timing: exact", "pass", "pass", "exact timing"),
        ("activation: random", "pass", "pass", "random activation"),
        ("", "world.spawn(other, 'c', stage=2)", "pass", "stages"),
        ("", "pass", "me.spawn(other, stage=2)", "stages"),
    ],
)
def test_what_needs_one_order_for_the_whole_world_is_refused_by_name(top, setup, deed, message):
    with pytest.raises(UsageError, match=f"a sharded world cannot have {message}"):
        sharded(program(WORLD.format(deed=deed, setup=setup, quits=False), f"{top}\n{EVENTS}"), 2)


def test_a_chart_that_acquires_is_refused_by_name():
    setup = "c = Chart('c'); c.state('idle'); c.state('queueing').acquire('desk', to='idle'); world.spawn(c, 'c')"
    with pytest.raises(UsageError, match=r"a sharded world cannot `acquire` resources.*'desk'"):
        sharded(program(WORLD.format(deed="pass", setup=setup, quits=False), EVENTS), 2)
