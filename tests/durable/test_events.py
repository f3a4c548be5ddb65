"""What an event does inside a durable world: its mail, its errors, and what a chart may not do."""

from dataclasses import dataclass

import pytest

from fsm_actors import ActorRef, ActorStopped, Chart, ChartError, Machine, Observer, UnknownName, UsageError, transient
from fsm_actors.durable import DurableWorld
from tests.durable.support import order_chart, query, together

pytestmark = pytest.mark.anyio
order = order_chart()


@pytest.mark.parametrize("cache", [0, 100])
async def test_mail_takes_effect_once_and_in_order(database, cache):
    relay = Chart("relay", data={"heard": [], "boss": None})
    relay.on("count", do=lambda me, event: [me.send(event.to, "number", n=n) for n in range(event.up_to)])
    relay.on("number", do="heard.append(event.n); boss = me.sender")
    relay.on("thank", do="send(boss, 'number', n=me.ref.name)")
    async with DurableWorld(database, charts=[relay], cache=cache) as shop:
        one, other = await shop.spawn(relay, "one"), await shop.spawn(relay, "other")
        await one.ask("count", to=other, up_to=250)
        await other.ask("thank")  # which waits behind all that mail
        assert (await other.read()).data.heard == list(range(250))
        await one.send("count", to="one", up_to=3)
        await shop.settle()
        assert (await one.read()).data.heard in (["other", 0, 1, 2], [0, 1, 2, "other"])
        assert (await other.read()).data.boss == one
        assert len(shop._dispatcher.runner.cache) == min(cache, 2)
        assert query(database, "SELECT count(*) FROM fsm_mail") == [(0,)]


async def test_mail_that_fails_is_set_aside_alone(database):
    async with DurableWorld(database, charts=[order]) as shop:
        ref = await shop.spawn(order, "A")
        await together(*(ref.send("pay", amount=amount) for amount in (1, -7, 2)), ref.send("unheard of"))
        await shop.settle()
        seen, [item] = await ref.read(), await shop.set_aside()
        assert (seen.data.paid, seen.data.log) == (3, [])
        assert (item.actor, item.kind, item.event.amount, item.sender) == ("A", "mail", -7, None)
        assert item.error.startswith("ValueError: no refunds; in the handler `pay`")
        assert await shop.set_aside("B") == await shop.set_aside(after=item.id) == []
        await shop.discard(item.id)
        with pytest.raises(UnknownName, match="nothing is set aside"):
            await shop.retry(item)


async def test_a_retry_joins_the_back_of_the_queue(database):
    chart = Chart("log", data={"lines": []})
    chart.on("add", do=lambda me, event: me.data.lines.append(me.shared[event.word]))
    async with DurableWorld(database, charts=[chart], shared={}) as shop:
        await (await shop.spawn(chart, "A")).once("k").send("add", word="first")
        await shop.settle()
    async with DurableWorld(database) as operator:
        await operator["A"].send("add", word="second")
        await operator.retry(*await operator.set_aside("A"))
    async with DurableWorld(database, charts=[chart], shared={"first": 1, "second": 2}) as shop:
        await shop["A"].once("k").send("add", word="first")
        await shop.settle()
        assert ((await shop["A"].read()).data.lines, await shop.set_aside()) == ([2, 1], [])
        assert await shop["A"].once("k").ask("add", word="first") is None


async def test_mail_that_no_one_can_take_is_set_aside(database):
    clerk = Chart("clerk").on("tell", do="send(event.to, 'note', text='hello')")
    async with DurableWorld(database, charts=[order, clerk]) as shop:
        ref, done = await shop.spawn(clerk, "clerk"), await shop.spawn(order, "done", state="paid")
        await together(done.send("ship"), done.once("k").send("note", text="late"))
        await shop.settle()
        await together(ref.ask("tell", to="later"), ref.ask("tell", to=done))
        items = await shop.set_aside()
        assert [(item.actor, item.sender, item.error.partition(":")[0]) for item in items] == [
            ("done", None, "ActorStopped"),
            ("later", "clerk", "UnknownName"),
            ("done", "clerk", "ActorStopped"),
        ]
        for call in (shop.retry(items[0]), done.once("k").ask("note", text="late")):
            with pytest.raises(ActorStopped):
                await call
        with pytest.raises(UnknownName):
            await shop.retry(items[1])
        later = await shop.spawn(order, "later")
        await shop.retry(items[1])
        await shop.settle()
        assert ((await later.read()).data.log, len(await shop.set_aside())) == (["hello"], 2)


@pytest.mark.parametrize("cache", [0, 100])
async def test_a_deferred_event_that_fails_is_set_aside_alone(database, cache):
    gate = Chart("gate", data={"passed": []})
    opened = gate.state("open")
    gate.state("shut").defer("pass").on("open", to=opened).on("break", to=opened, do="passed = passed[9]")
    opened.on("pass", do=lambda me, event: me.data.passed.append(object() if event.n == 2 else 12 // event.n))
    async with DurableWorld(database, charts=[gate], cache=cache) as shop:
        ref = await shop.spawn(gate, "A", state="shut")
        await together(*(ref.send("pass", n=n) for n in (1, 0, 2, 3)))
        with pytest.raises(IndexError):
            await ref.ask("break")
        assert await shop.set_aside() == []
        await ref.ask("open")
        seen = await ref.read()
        assert (seen.states, seen.data.passed) == (["open"], [12, 4])
        failed = [(item.event.n, item.error.partition(":")[0]) for item in await shop.set_aside()]
        assert failed == [(0, "ZeroDivisionError"), (2, "SnapshotError")]


async def test_a_damaged_message_is_set_aside(database):
    async with DurableWorld(database, charts=[order]) as shop:
        await shop.spawn(order, "A")
    async with DurableWorld(database) as operator:
        await together(*(operator["A"].send("pay", amount=amount) for amount in (1, 2)))
    query(database, "UPDATE fsm_mail SET message = '[' WHERE id = (SELECT min(id) FROM fsm_mail)")
    async with DurableWorld(database, charts=[order]) as shop:
        assert await shop["A"].ask("pay", amount=4) == 3
        assert ["damaged" in item.error for item in await shop.set_aside()] == [True]


@dataclass
class Walker:
    friend: ActorRef | None = None
    draws: tuple = ()
    scratch: list = transient(default_factory=list)


async def test_a_machine_does_the_same_whether_or_not_it_stays_in_memory(database):
    errand = Chart("errand", data={"goal": 0})
    errand.state("going").on("arrive", pop=True)
    chart = Chart("walker", data=Walker, parallel=True)
    legs, mind = chart.state("legs"), chart.state("mind")
    walking = legs.state("walking")
    slow, fast = walking.state("slow"), walking.state("fast")
    slow.on("hurry", to=fast)
    resting = legs.state("resting").on("go", to=walking.state("again", history="shallow"))
    walking.on("rest", to=resting).on("errand", push=legs.include(errand), args={"goal": "event.goal"})
    mind.state("waiting").gather(events=["hurry", "go"], to=mind.state("sure"))
    chart.on("draw", do=lambda me: setattr(me.data, "draws", (*me.data.draws, me.random.random())))
    script = ["hurry", "draw", "rest", "go", "errand", "draw", "arrive", "errand"]
    draws = []
    for cache in (0, 1):
        async with DurableWorld(database, charts=[chart], cache=cache, prefix=f"p{cache}_") as shop:
            ref, machine = await shop.spawn(chart, "A", {"friend": shop["B"]}), Machine(chart)
            for name in script:
                machine.send(name, goal=7)
                await ref.send(name, goal=7)
                await shop.settle()
                assert (await ref.read()).states == machine.states
            data = (await ref.read()).data
            assert (data.friend, data.errand.goal, len(set(data.draws))) == (shop["B"], 7, 2)
            draws.append(data.draws)
    assert draws[0] == draws[1]


async def test_observers_are_told_only_what_is_committed(database):
    heard = []

    class Listener(Observer):
        def on_step(self, step):
            heard.append(step.states)

        def on_spawn(self, actor):
            heard.append(f"spawn {actor.name}")

        def on_stop(self, actor):
            heard.append(f"stop {actor.reason}")

        def on_error(self, actor, error):
            heard.append(f"error {error}")

        def on_unhandled(self, actor, event):
            heard.append(f"unhandled {event.type}")

        def on_dead_letter(self, actor, event, sender):
            heard.append(f"dead {event.type}")

    async with DurableWorld(database, charts=[order], observers=[Listener()]) as shop:
        ref = await shop.spawn(order, "A", data={"total": 1})
        await together(ref.ask("pay", amount=-1))
        for name, amount in [("pay", -1), ("what", 0), ("pay", 1), ("ship", 0), ("late", 0)]:
            await ref.send(name, amount=amount)
            await shop.settle()
    assert [one for one in heard if isinstance(one, str)] == [
        *("spawn A", "error no refunds", "unhandled what", "stop finished", "dead late")
    ]
    assert [one for one in heard if isinstance(one, tuple)][:3] == [("open",), ("open",), ("paid",)]


async def later(me):
    pass


@pytest.mark.parametrize(
    ("word", "build"),
    [
        ("async handler 'later'", lambda state: state.handle("x")(later)),
        ("`poll`", lambda state: state.poll(to=state, when="true")),
        ("`update`", lambda state: state.on_update("n += 1")),
        ("`paused`", lambda state: state.on_paused("n += 1")),
        ("`subscribe`", lambda state: state.state("inner", subscribe=["news"])),
        ("`acquire`", lambda state: state.state("queue").acquire("till", to=state.state("served"))),
        ("`sense`", lambda state: state.state("inner", sense=3)),
        ("`nearby`", lambda state: state.on("x", do="n = len(nearby(3))")),
        ("`clone`", lambda state: state.on("x", do="clone()")),
    ],
)
async def test_what_cannot_be_durable_is_refused_on_opening(tmp_path, word, build):
    chart = Chart("chart", data={"n": 0, "x": 0.0, "y": 0.0})
    build(chart.state("only"))
    with pytest.raises(ChartError, match=word):
        await DurableWorld(tmp_path / "shop.db", charts=[chart]).start()
    assert not list(tmp_path.iterdir())


async def test_what_a_hook_cannot_do_raises(tmp_path):
    slips = {
        "me.spawn": lambda me: me.spawn(order),
        "me.watch": lambda me: me.watch("B"),
        "me.publish": lambda me: me.publish("news"),
        "me.reply_later": lambda me: me.reply_later(),
        "me.nearby": lambda me: me.nearby(3),
        "me.cell": lambda me: me.cell,
        "cannot reach its world": lambda me: me.world["B"],
        "no one can await": lambda me: me.ask("B", "x"),
        "ref.send must be awaited": lambda me: me.ref.send("x"),
        "None is no address": lambda me: me.send(me.sender, "x"),
        "takes no `once` key": lambda me: me.send(me.ref.once("k"), "x"),
        "has no `data`": lambda me, event: event.other.data,
        "has no `states`": "event.other.states",
        "has no `is_in`": "event.other.is_in('open')",
        "has no `alive`": "valid(event.other)",
    }
    chart = Chart("chart")
    for number, slip in enumerate(slips.values()):
        chart.on(f"slip{number}", when=slip)
    async with DurableWorld(tmp_path / "shop.db", charts=[chart]) as shop:
        ref = await shop.spawn(chart, "A")
        for number, cause in enumerate(slips):
            with pytest.raises(UsageError, match=cause):
                await ref.ask(f"slip{number}", other=shop["B"])
