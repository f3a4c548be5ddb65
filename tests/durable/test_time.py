"""Timers, delayed mail and the calendar, through downtime."""

import time
from datetime import UTC, datetime

import pytest

from fsm_actors import Chart
from fsm_actors.durable import DurableWorld
from tests.durable.support import NOON, order_chart, query, together, until

pytestmark = pytest.mark.anyio
order = order_chart()


def diary_chart():
    """`seen` has each thing that has happened, with the seconds since noon."""
    diary = Chart("diary", data={"seen": [], "later": None})
    diary.on("note", do=note)
    return diary


def note(me, event):
    me.data.seen.append((getattr(event, "text", event.type), me.now - NOON))


async def test_what_was_stored_first_comes_first_after_downtime(database, clock):
    async with DurableWorld(database, charts=[order], clock=clock) as shop:
        await together(shop.spawn(order, "early"), shop.spawn(order, "late"), shop.spawn(order, "asked"))
    async with DurableWorld(database, clock=clock) as front:
        clock.now += 3599
        await front["early"].send("pay", amount=9)
        clock.now += 1
        await front["late"].send("pay", amount=9)
    clock.now += 86_400
    async with DurableWorld(database, charts=[order], clock=clock) as shop:
        [error] = await together(shop["asked"].ask("pay", amount=9))
        await shop.settle()
        assert "ended before it could answer 'pay'" in str(error)
        assert [await shop.select(order, state) for state in ("paid", "expired")] == [["early"], ["asked", "late"]]


async def test_every_missed_timer_fires_at_its_own_moment(database, clock):
    diary = diary_chart()
    first, second = diary.state("first"), diary.state("second")
    first.after(2.5, to=second, do=note)
    second.at("09:00", tz="Europe/Berlin", do=lambda me: me.data.seen.append(me.datetime))
    diary.every(300, do=note)
    async with DurableWorld(database, charts=[diary], clock=clock) as shop:
        await shop.spawn(diary, "A")
    clock.now += 86_400
    async with DurableWorld(database, charts=[diary], clock=clock) as shop:
        await shop["A"].ask("note", text="now")
        seen = (await shop["A"].read()).data.seen
    seen.remove(datetime(2030, 3, 18, 8, tzinfo=UTC))
    assert seen == [("after", 2.5), *(("every", time) for time in range(300, 86_401, 300)), ("now", 86_400)]


async def test_time_never_goes_back_for_an_actor(database, clock):
    diary = diary_chart()
    async with DurableWorld(database, charts=[diary], clock=clock) as shop:
        ref = await shop.spawn(diary, "A")
        clock.now += 10
        await ref.send("note", text="a")
        clock.now -= 100
        await ref.send("note", text="b")
        await shop.settle()
        await ref.ask("note", text="c")
        assert (await ref.read()).data.seen == [("a", 10), ("b", 10), ("c", 10)]


async def test_a_timer_fires_unprompted_by_the_real_clock(database, loop):
    chart = Chart("egg", data={"times": []})
    raw = chart.state("raw")
    raw.on_enter("times.append(now)")
    raw.after(0.02, to=chart.state("done"), do="times.append(now)")
    async with DurableWorld(database, charts=[chart]) as shop:
        before = time.time()
        ref = await shop.spawn(chart, "A")
        await ref.wait_for("done")
        began, fired = (await ref.read()).data.times
        assert before - 0.01 < began < fired <= time.time() and fired - began == pytest.approx(0.02, abs=1e-5)


async def test_the_time_is_the_servers(server, monkeypatch):
    diary, real = diary_chart(), time.time
    monkeypatch.setattr(time, "time", lambda: real() + 1e6)
    async with DurableWorld(server.new_url(), charts=[diary]) as shop:
        ref = await shop.spawn(diary, "A")
        await ref.ask("note")
        [(_, seconds)] = (await ref.read()).data.seen
    assert NOON + seconds == pytest.approx(real(), abs=1e5)


async def test_delayed_mail(database, clock):
    diary = diary_chart()
    diary.after(15, do=note)
    diary.after(5, do="send_after(7, me.ref, 'note', text='chained')")
    diary.on("plan", do="later = send_after(event.delay, event.to, 'note', text=event.text)")
    diary.on("cancel", when="later.pending", do="later.cancel()")
    diary.on("quit", do="stop()")
    async with DurableWorld(database, charts=[diary], clock=clock, cache=0) as shop:
        one, other = await shop.spawn(diary, "one"), await shop.spawn(diary, "other")
        await one.ask("plan", delay=10, to=other, text="kept")
        await one.ask("plan", delay=11, to=other, text="cancelled")
        await one.ask("cancel")
        await one.ask("plan", delay=1e6, to=one, text="to itself")
        await one.ask("quit")
        await shop.settle()
        assert (await other.read()).data.seen == []
    clock.now += 100
    async with DurableWorld(database, charts=[diary], clock=clock) as shop:
        await shop.settle()
        assert (await shop["other"].read()).data.seen == [("kept", 10), ("chained", 12), ("after", 15)]
        assert (await shop.set_aside(), query(database, "SELECT * FROM fsm_mail")) == ([], [])


async def test_a_timer_that_fails_is_set_aside_and_can_be_retried(database, clock):
    def build(mended):
        diary = diary_chart()
        waiting = diary.state("waiting").on("leave", to=diary.state("gone"))
        if mended:
            waiting.after(99, do=note)
        waiting.after(10, id="fails", do=[note] if mended else [note, "seen = seen[9]"]).after(10, id="works", do=note)
        return diary

    async with DurableWorld(database, charts=[diary := build(False)], clock=clock) as shop:
        await together(shop.spawn(diary, "A"), shop.spawn(diary, "B"))
        clock.now += 20
        await shop["B"].ask("leave")
        await shop.settle()
        assert (await shop["A"].read()).data.seen == [("after", 10)]
        items = await shop.set_aside()
        assert [(item.kind, item.event.state) for item in items] == [("timer", "waiting")] * 2
    async with DurableWorld(database, charts=[build(True)], clock=clock) as shop:
        await together(*map(shop.retry, items))
        await shop.settle()
        assert (await shop["A"].read()).data.seen == [("after", 10), ("after", 20)]
        assert ["'B' has left 'waiting'" in item.error for item in await shop.set_aside()] == [True]


async def test_a_loop_of_zero_delays_is_set_aside(database, clock):
    chart = Chart("spinner", max_steps=300)
    chart.state("a").after(0, to=chart.state("b").after(0, to="a"))
    chart.handle("ping")(lambda me: "pong")
    async with DurableWorld(database, charts=[chart], clock=clock) as shop:
        assert await (await shop.spawn(chart, "A")).ask("ping") == "pong"
        await shop.settle()
        assert [item.error.partition(":")[0] for item in await shop.set_aside()] == ["Livelock"]


@pytest.mark.parametrize("delay", [0, 5])
async def test_nothing_of_a_loop_of_timers_is_committed(tmp_path, clock, delay):
    def build(months):
        def bill(me):
            me.data.bills += 1
            me.data.month += months
            me.send_after(delay, me.ref, "mailed")

        chart = Chart("sub", data={"bills": 0, "mails": 0, "others": 0, "month": 3}, max_steps=20)
        chart.on("mailed", do="mails += 1").after("12h", do="others += 1")  # due at the same time, and first
        chart.state("active").at(lambda me: datetime(2030, me.data.month, 18, tzinfo=UTC), to="active", do=bill)
        return chart

    async with DurableWorld(tmp_path / "shop.db", charts=[chart := build(0)], clock=clock) as shop:
        ref = await shop.spawn(chart, "A")
        clock.now += 2 * 86_400
        with shop.fail_after(20):
            await shop.settle()
        data, [item] = (await ref.read()).data, await shop.set_aside()
        assert (data.bills, data.mails, data.others) == (0, 0, 1)
        assert "stood still at 2030-03-18 00:00:00 UTC" in item.error and "advance that date" in item.error
    async with DurableWorld(tmp_path / "shop.db", charts=[build(1)], clock=clock) as shop:
        await shop.retry(item)
        await shop.settle()
        seen = await shop["A"].read()
        assert (seen.data.bills, [timer.due.month for timer in seen.timers]) == (1, [4])


async def test_each_of_two_loops_at_one_moment_is_set_aside_once(tmp_path, clock):
    chart = Chart("spinner", data={"turns": 0}, max_steps=20)
    chart.state("a").after(0, to="a", do="turns += 1").after(0, to="a", do="turns += 2")
    async with DurableWorld(tmp_path / "shop.db", charts=[chart], clock=clock) as shop:
        ref = await shop.spawn(chart, "A")
        await shop.settle()
        assert ((await ref.read()).data.turns, len(await shop.set_aside())) == (0, 2)


async def test_a_steady_flow_of_mail_keeps_no_timer_waiting(tmp_path, clock, monkeypatch):
    for name, size in [("polling.BATCH", 2), ("runner.BATCH", 2), ("polling._MOST_CLAIMS", 8)]:
        monkeypatch.setattr(f"fsm_actors.durable.{name}", size)
    spinner = Chart("spinner").on("spin", do="send(me.ref, 'spin')")
    async with DurableWorld(tmp_path / "shop.db", charts=[order, spinner], clock=clock) as shop:
        ref = await shop.spawn(order, "A")
        for number in range(6):
            await (await shop.spawn(spinner, f"S{number}")).send("spin")
        clock.now += 3600
        await until(lambda: query(str(tmp_path / "shop.db"), "SELECT 1 FROM fsm_actors WHERE ended > 0"))
        assert (await ref.read()).outcome == "expired"
