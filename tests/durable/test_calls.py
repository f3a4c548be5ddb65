"""What callers see: spawning, sending, asking, keys, reading and waiting."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from types import NoneType

import anyio
import pytest

from fsm_actors import (
    BUBBLE,
    ActorStopped,
    Chart,
    DataError,
    Event,
    SnapshotError,
    Unhandled,
    UnknownName,
    UsageError,
    limits,
)
from fsm_actors.durable import DurableWorld, OutcomeUnknown
from tests.durable.support import NOON, impatient_world, order_chart, patiently, query, together

pytestmark = pytest.mark.anyio
order = order_chart()


async def test_an_order_outlives_its_world(database, loop, clock):
    async with DurableWorld(database, charts=[order], clock=clock) as shop:
        ref = await shop.spawn(order, "A-17", data={"total": 12})
        await shop["A-17"].send("pay", amount=5)
        assert await ref.ask("pay", amount=4) == 3
        seen = await ref.read()
        assert (seen.states, seen.data.paid, seen.alive, seen.outcome) == (["open"], 9, True, None)
        assert seen.timers == [("open", "after 60min", datetime.fromtimestamp(NOON + 3600, UTC))]
    async with DurableWorld(database, charts=[order], clock=clock) as shop:
        ref = await shop.spawn(order, "A-17", data={"total": 100})
        assert await ref.ask("pay", amount=3) == 0
        assert (await ref.read()).is_in("paid")
        assert (await shop.select(order, state="paid"), await shop.select(order, "open")) == (["A-17"], [])
        await ref.send("ship")
        await ref.wait_for("shipped")
        seen = await ref.read()
        assert (seen.states, seen.alive, seen.outcome, seen.reason) == ([], False, "shipped", "finished")
        assert (await shop.select(order), await shop.select(order, "shipped")) == ([], ["A-17"])
        assert await shop.counts() == {"order": {"shipped": 1}}


async def test_a_reading_holds_only_its_documented_fields(tmp_path):
    async with DurableWorld(tmp_path / "shop.db", charts=[order]) as shop:
        seen = await (await shop.spawn(order, "A", state="paid")).read()
    assert asdict(seen) == {
        "name": "A",
        "chart": "order",
        "states": ["paid"],
        "data": {"total": 9, "paid": 0, "log": []},
        "alive": True,
        "outcome": None,
        "timers": [],
        "version": 0,
    }
    with pytest.raises(UnknownName, match="did you mean 'paid'"):
        seen.is_in("piad")


async def test_the_calls_of_an_unknown_name_raise(database):
    async with DurableWorld(database, charts=[order]) as shop:
        for name in ("nobody", "", "a\0b", "\ud800", "x" * 5000):
            ref = shop[name]
            calls = ref.send("pay"), ref.ask("pay"), ref.read(), ref.wait_for("paid"), ref.once("k").send("pay")
            assert {type(result) for result in await together(*calls)} == {UnknownName}
        assert await shop.set_aside() == []


async def test_spawning(database):
    other = Chart("other")
    async with DurableWorld(database, charts=[order, other]) as shop:
        refs = await together(*(shop.spawn(order, "A", data={"total": total}) for total in (1, 2)))
        assert refs == [shop["A"]] * 2 and (await refs[0].read()).data.total == 1
        with pytest.raises(UsageError, match="'A' is an actor of the chart 'order'"):
            await shop.spawn(other, "A")
        with pytest.raises(UsageError, match="does not have that chart 'third'"):
            await shop.spawn(Chart("third"), "B")
        with pytest.raises(DataError, match="did you mean 'total'"):
            await shop.spawn(order, "B", data={"totl": 1})
        for name in ("", "a\0", "é" * limits.DURABLE_NAME_BYTES, 7):
            with pytest.raises(UsageError, match="name must be text"):
                await shop.spawn(order, name)
        unnamed = await shop.spawn(order, state="paid")
        assert await shop.select(order, "paid") == [unnamed.name]


async def test_a_start_that_fails_leaves_nothing(database):
    chart = Chart("fragile", data={"size": 0})
    chart.state("new").on_enter("send('nobody', 'hello'); size = 1 // size")
    async with DurableWorld(database, charts=[chart]) as shop:
        with pytest.raises(ZeroDivisionError):
            await shop.spawn(chart, "A")
        assert (await shop.select(chart), await shop.set_aside()) == ([], [])


async def test_a_misspelt_chart_is_not_taken_for_one_without_actors(database):
    async with DurableWorld(database, charts=[order]) as shop, DurableWorld(database) as tool:
        assert (await shop.select("order"), await tool.select(order)) == ([], [])
        with pytest.raises(UnknownName, match=r"no stored actor has the chart 'ordr'.*'order'"):
            await shop.select("ordr")
        await shop.spawn(order, "A")
        assert await tool.select("order") == ["A"]
        with pytest.raises(UnknownName, match=r"no stored actor has the chart 'ordr'.*'order'"):
            await tool.counts("ordr")


async def test_names_and_data_are_never_taken_for_sql(database):
    texts = ["'; DROP TABLE fsm_actors; --", '"%s ? \\', "ROWS(a text)", "😀é\n", "null"]
    async with DurableWorld(database, charts=[order], cache=0) as shop:
        for text in texts:
            ref = await shop.spawn(order, text)
            await ref.once(text).send("note", text=[text, "\0\ud800", 1e22, -0.0, 2**70])
            await ref.ask("pay", amount=1)
            assert repr((await ref.read()).data.log) == repr([[text, "\0\ud800", 1e22, -0.0, 2**70]])
        assert await shop.select(order) == sorted(texts)


@dataclass
class Pay:
    amount: Decimal


@dataclass
class Account:
    payments: list[Pay] = field(default_factory=list)


async def test_a_caller_shares_no_object_with_the_actor(database):
    chart = Chart("account", data=Account)
    chart.handle(Pay)(lambda me, pay: me.data.payments.append(pay) or me.data.payments)
    async with DurableWorld(database, charts=[chart]) as shop:
        given, event = Account(), Pay(Decimal("1.10"))
        ref = await shop.spawn(chart, "A", given)
        reply = await ref.ask(event)
        assert reply == [event] and given == Account()
        event.amount = reply[0].amount = Decimal(0)
        (await ref.read()).data.payments.clear()
        assert await ref.ask(Pay(Decimal(2))) == [Pay(Decimal("1.10")), Pay(Decimal(2))]


async def test_a_failed_ask_leaves_nothing_behind(database):
    async with DurableWorld(database, charts=[order]) as shop:
        ref = await shop.spawn(order, "A")
        results = await together(*(ref.ask("pay", amount=amount) for amount in (1, -5, 2)), ref.ask("ship"))
        assert [results[0], results[2]] == [8, 6] and [type(one) for one in results[1::2]] == [ValueError, Unhandled]
        assert "'A' did not take 'ship' in 'open'" in str(results[3])
        await shop.settle()
        seen = await ref.read()
        assert (seen.data.paid, seen.data.log, await shop.set_aside()) == (3, [], [])


async def test_a_key_makes_a_repeat_harmless(database):
    async with DurableWorld(database, charts=[order]) as shop:
        ref, other = await shop.spawn(order, "A"), await shop.spawn(order, "B")
        assert await together(*(ref.once("k").ask("pay", amount=4, by="card") for _ in range(3))) == [5, 5, 5]
        assert await other.once("k").ask("pay", amount=1) == 8
        await together(*(ref.once("s").send("pay", amount=2) for _ in range(3)))
        await ref.once("s").send("pay", amount=2)
        assert await ref.once("s").ask("pay", amount=2) == 3
        for call in (ref.once("k").ask, ref.once("k").send):
            with pytest.raises(UsageError, match="used for another event"):
                await call("pay", amount=3, by="card")
        with pytest.raises(ValueError, match="no refunds"):
            await ref.once("unused").ask("pay", amount=-1)
        assert await ref.once("unused").ask("pay", amount=3) == 0
        await ref.ask("ship")
    async with DurableWorld(database, charts=[order]) as shop:
        assert await shop["A"].once("k").ask("pay", by="card", amount=4) == 5
        assert (await shop["A"].read()).data.paid == 9
        with pytest.raises(ActorStopped):
            await shop["A"].once("new").ask("pay", amount=4)


async def test_an_error_that_a_rule_takes_is_committed_and_is_the_reply(database):
    chart = Chart("careful", data={"errors": 0})
    chart.on("error.execution", do="errors += 1")
    chart.handle("divide")(lambda me: 1 // 0)
    async with DurableWorld(database, charts=[chart]) as shop:
        ref = await shop.spawn(chart, "A")
        for _ in range(2):
            with pytest.raises(ZeroDivisionError):
                await ref.once("k").ask("divide")
        assert (await ref.read()).data.errors == 1


def gate_chart():
    gate = Chart("gate", data={"passed": 0})
    shut, opened = gate.state("shut"), gate.state("open")
    shut.defer("pass").on("open", to=opened).on("close", to=gate.state("gone", final=True))

    @opened.handle("pass")
    def let_pass(me, event):
        me.data.passed += 10 // event.size
        return me.data.passed

    return gate


async def test_a_deferred_ask_is_answered_by_whichever_world_takes_it_up(database):
    gate = gate_chart()
    async with DurableWorld(database, charts=[gate]) as one, DurableWorld(database, charts=[gate]) as other:
        first, second = await one.spawn(gate, "A"), await one.spawn(gate, "B")

        async def release():
            while len(query(database, "SELECT 1 FROM fsm_keys")) < 4:
                await anyio.sleep(0.002)
            await together(other["A"].ask("open"), other["B"].ask("close"))

        asks = [first.ask("pass", size=size) for size in (1, 0, 2)]
        results = await together(*asks, second.ask("pass", size=1), release())
        assert [results[0], results[2]] == [10, 15]
        assert [type(result) for result in results[1::2]] == [ZeroDivisionError, ActorStopped]
        assert await one.set_aside() == []


async def test_a_deferred_ask_that_times_out_can_be_repeated(database):
    gate = gate_chart()
    async with DurableWorld(database, charts=[gate]) as shop, impatient_world(database, gate) as impatient:
        ref = await shop.spawn(gate, "A")
        with pytest.raises(OutcomeUnknown, match="with the same `once` key"):
            await patiently(lambda: impatient["A"].once("k").ask("pass", size=1))
        await ref.send("open")
        assert await ref.once("k").ask("pass", size=1) == 10 == (await ref.read()).data.passed


async def test_a_deferred_ask_that_no_state_takes_leaves_its_key_unused(tmp_path):
    gate = gate_chart()
    gate.on("wall", to=gate.state("wall").on("open", to="open"))
    async with DurableWorld(tmp_path / "shop.db", charts=[gate]) as shop:
        ref = await shop.spawn(gate, "A")
        error, _ = await together(ref.once("k").ask("pass", size=1), ref.ask("wall"))
        assert type(error) is Unhandled
        await ref.send("open")
        assert await ref.once("k").ask("pass", size=1) == 10


@pytest.mark.parametrize("cache", [0, 100])
async def test_a_dropped_send_leaves_its_key_unused(database, cache):
    async with DurableWorld(database, charts=[order], cache=cache) as shop:
        sent, asked = await shop.spawn(order, "A"), await shop.spawn(order, "B")
        for ref in (sent, asked):
            await ref.once("k").send("ship")
            await ref.ask("pay", amount=9)
        await sent.once("k").send("ship")
        await asked.once("k").ask("ship")
        await shop.settle()
        assert (await shop.select(order, "shipped"), shop.unhandled) == (["A", "B"], 2)


def declines(me):
    return BUBBLE


def counts_and_declines(me):
    me.data.count += 1
    return BUBBLE


def sends_and_declines(me):
    me.send("nobody", "hello")
    return BUBBLE


@pytest.mark.parametrize("is_deferred", [False, True])
@pytest.mark.parametrize(
    ("build", "is_free_at_once", "is_free_after_deferral"),
    [
        (lambda state: None, True, True),
        (lambda state: state.on("x", when="count > 5"), True, True),
        (lambda state: state.handle("x")(declines), True, False),
        (lambda state: state.handle("x")(counts_and_declines), False, False),
        (lambda state: state.handle("x")(sends_and_declines), False, False),
        (lambda state: state.gather(events=["x", "y"], to="first"), False, False),
        (lambda state: state.on("x", when="1 // count").on("error.execution", do="count += 1"), False, False),
    ],
)
async def test_an_unhandled_send_keeps_its_key_if_it_may_have_had_an_effect(
    tmp_path, build, is_deferred, is_free_at_once, is_free_after_deferral
):
    chart = Chart("chart", data={"count": 0}).on("other")
    chart.state("first").defer("x").on("go", to="second")
    build(chart.state("second"))
    async with DurableWorld(tmp_path / "shop.db", charts=[chart]) as shop:
        ref = await shop.spawn(chart, "A", state="first" if is_deferred else "second")
        await ref.once("k").send("x")
        await ref.ask("go" if is_deferred else "other")
        [result] = await together(ref.once("k").ask("other"))
        assert type(result) is (NoneType if (is_free_at_once, is_free_after_deferral)[is_deferred] else UsageError)


async def test_an_event_that_was_set_aside_keeps_its_key(tmp_path):
    async with DurableWorld(tmp_path / "shop.db", charts=[order]) as shop:
        ref = await shop.spawn(order, "A")
        for expected in (1, 0):
            await ref.once("k").send("pay", amount=-1)
            await shop.settle()
            items = await shop.set_aside()
            assert await together(*map(shop.discard, items)) == [None] * expected


async def test_waiting_for_a_state(database, loop):
    light = Chart("light")
    dark, lit = light.state("dark"), light.state("lit")
    dark.on("on", to=lit)
    lit.on("off", to=dark).on("break", to=light.state("broken", final=True))
    async with DurableWorld(database, charts=[light]) as one, DurableWorld(database, charts=[light]) as other:
        ref = await one.spawn(light, "A")
        await ref.wait_for(dark, timeout=0)
        await ref.send("on")
        with pytest.raises(TimeoutError, match="did not reach 'dark'"):  # it has had that mail by then
            await ref.wait_for("dark", timeout=0.05)
        with pytest.raises(UnknownName, match="did you mean 'dark'"):
            await ref.wait_for("drak")
        assert await together(ref.wait_for("dark"), other["A"].ask("off")) == [None, None]
        await ref.send("on")
        await ref.ask("break")
        with pytest.raises(ActorStopped):
            await ref.wait_for("dark")


async def test_a_finished_actor_keeps_its_name_until_it_is_purged(database, clock):
    async with DurableWorld(database, charts=[order], clock=clock) as shop:
        done, living = await shop.spawn(order, "done", state="paid"), await shop.spawn(order, "living", state="paid")
        await done.once("k").ask("ship")
        await living.once("old").ask("note", text="a")
        clock.now += 100
        await living.once("new").ask("note", text="b")
        assert not (await (await shop.spawn(order, "done", {"total": 1})).read()).alive
        assert await shop.purge("101s") == 0
        assert await shop.purge("50s") == 1
        await living.once("old").ask("note", text="a")
        assert (await living.read()).data.log == ["a", "b"]
        assert await shop.purge("1h", keys_older_than="50s") == 0
        assert query(database, "SELECT actor, once FROM fsm_keys") == [("living", "new")]
        with pytest.raises(UnknownName):
            await done.read()
        assert await (await shop.spawn(order, "done")).once("k").ask("pay", amount=1) == 8


async def test_what_was_set_aside_for_a_purged_actor_does_not_reach_its_namesake(database):
    async with DurableWorld(database, charts=[order]) as shop:
        ref = await shop.spawn(order, "A", state="paid")
        await ref.ask("ship")
        await ref.send("note", text="late")
        assert await shop.purge(0) == 1
        [item] = await shop.set_aside()
        assert item.error == "ActorStopped: 'A' has ended"
        for _ in ("with no actor of that name", "with a new one"):
            with pytest.raises(ActorStopped):
                await shop.retry(item)
            await shop.spawn(order, "A")
        await shop.settle()
        assert (await ref.read()).data.log == []
        await shop.discard(item)


async def test_purging_goes_through_all_pages_and_deletes_keys_that_prevent_no_repeat(database, clock, monkeypatch):
    monkeypatch.setattr("fsm_actors.durable.sql.queries.PAGE", 2)
    async with (
        DurableWorld(database, charts=[order], clock=clock) as shop,
        DurableWorld(database, clock=clock) as front,
    ):
        ref = await shop.spawn(order, "A")
        for number in range(5):
            clock.now += number % 2
            await (await shop.spawn(order, f"E{number}", state="paid")).ask("ship")
            await ref.once(f"used {number}").ask("note", text="a")
            await ref.once(f"free {number}").send("misspelt")
        await front["A"].ask("note", text="its reply needs a key")
        assert await shop.purge(0) == 5
        assert sorted(query(database, "SELECT once FROM fsm_keys")) == [(f"used {number}",) for number in range(5)]
        await shop.purge("1d", keys_older_than=0)
        assert query(database, "SELECT once FROM fsm_keys") == []


async def test_the_keyword_once_does_not_pass_for_a_key(tmp_path):
    chart = Chart("relay", data={"seen": []}).on("note", do="seen.append(event.once)")
    chart.on("forward", do="send(me.ref, 'note', once='k')")
    chart.on("delay", do="send_after(1, me.ref, 'note', once='k')")
    async with DurableWorld(tmp_path / "shop.db", charts=[chart]) as shop:
        ref = await shop.spawn(chart, "A")
        for call in (
            lambda: ref.ask("note", once="k"),
            lambda: ref.send("note", once="k"),
            lambda: ref.ask("forward"),
            lambda: ref.ask("delay"),
        ):
            with pytest.raises(UsageError, match=r"ref\.once\(key\)"):
                await call()
        await ref.ask(Event("note", once=True))
        assert (await ref.read()).data.seen == [True]


async def test_what_cannot_be_stored_is_refused(database, monkeypatch):
    monkeypatch.setattr(limits, "DURABLE_EVENT_BYTES", 1000)
    monkeypatch.setattr(limits, "DURABLE_ACTOR_BYTES", 2000)

    def local_class(me):
        from fsm_actors.runtime.core.options import Every

        me.data.held = Every(1)  # it can be written, but this chart could not read it again

    chart = Chart("bag", data={"held": None})
    chart.on("put", do="held = event.text * event.times").on("local", do=local_class)
    chart.on("socket", do=lambda me: setattr(me.data, "held", object()))
    chart.on("flood", do=lambda me: [me.send(me.ref, "put", text="x" * 500, times=1) for _ in range(9)])
    chart.handle("big")(lambda me: "x" * 1000)
    async with DurableWorld(database, charts=[chart]) as shop:
        ref = await shop.spawn(chart, "A")
        for call, cause in [
            (ref.send("put", text=object()), "has no JSON form"),
            (ref.send("put", text="x" * 1000), "the event 'put' takes .* the limit is 1,000"),
            (ref.ask("put", text="x" * 1000), "the event 'put' takes"),
            (ref.ask("put", text="😀" * 80), "the event 'put' takes"),  # each of these takes 12 bytes
            (ref.ask("put", text="x", times=2000), "the actor 'A' takes .* the limit is 2,000"),
            (ref.ask("big"), "the reply takes"),
            (ref.ask("socket"), "cannot save 'held' of the actor 'A'"),
            (ref.ask("local"), "no chart knows that class"),
        ]:
            with pytest.raises(SnapshotError, match=cause):
                await call
        with pytest.raises(Exception, match="one event may send 2,000 bytes"):
            await ref.ask("flood")
        assert (await ref.read()).data.held is None


async def test_a_world_serves_only_while_it_is_open(database, loop):
    shop = DurableWorld(database, charts=[order])
    with pytest.raises(UsageError, match="not open"):
        await shop["A"].read()
    await together(shop.start())
    await shop.spawn(order, "A")
    with pytest.raises(UsageError, match="thread that opened it"):
        await anyio.to_thread.run_sync(anyio.run, shop["A"].read)
    await together(shop.aclose())
    await shop.aclose()
    with pytest.raises(UsageError, match="not open"):
        await shop["A"].send("pay", amount=1)
    with pytest.raises(UsageError, match="only once"):
        await shop.start()
    with pytest.raises(KeyError):  # and not a group that holds it
        async with DurableWorld(database, charts=[order]):
            raise KeyError


async def test_settling_ends_though_a_caller_keeps_asking(tmp_path):
    async with DurableWorld(tmp_path / "shop.db", charts=[order]) as shop, anyio.create_task_group() as group:
        ref = await shop.spawn(order, "A")

        async def keep_asking():
            while True:
                await ref.ask("pay", amount=0)

        group.start_soon(keep_asking)
        await together(ref.send("pay", amount=2), shop.settle())
        assert (await ref.read()).data.paid == 2
        group.cancel_scope.cancel()


async def test_an_actor_that_cannot_be_loaded_again_stops_no_other(tmp_path):
    class Handle:
        pass

    chart, is_broken = Chart("holder", data={"held": None}), False
    chart.register(Handle, save=lambda handle: 1, load=lambda saved: 1 / 0 if is_broken else Handle())
    chart.handle("fail")(lambda me: [][0])
    async with DurableWorld(tmp_path / "shop.db", charts=[chart, order]) as shop:
        ref, other = await shop.spawn(chart, "A", {"held": Handle()}), await shop.spawn(order, "B")
        is_broken = True
        error, reply = await together(ref.ask("fail"), other.ask("pay", amount=1))
        assert (type(error), reply) == (SnapshotError, 8)
