"""Several worlds on one database, and a database that is busy, full or gone."""

import logging
import traceback
from collections import Counter
from threading import Event

import anyio
import pytest

from fsm_actors import Chart, SnapshotError, UsageError
from fsm_actors.durable import DurableWorld, OutcomeUnknown, Unavailable
from fsm_actors.durable.sql import sqlite
from fsm_actors.durable.sql.database import Gate
from tests.durable.servers import PASSWORD
from tests.durable.support import impatient_world, locked, order_chart, patiently, query, together

pytestmark = pytest.mark.anyio
order = order_chart()


async def test_worlds_that_open_together_share_actors_and_timers(database, clock):
    counter = Chart("counter", data={"count": 0, "beats": 0}).every(10, do="beats += 1")
    counter.handle("add")(lambda me: me.set(count=me.data.count + 1) or me.data.count)
    worlds = await together(*(DurableWorld(database, charts=[counter], clock=clock).start() for _ in range(3)))

    async def use(shop):
        refs = [await shop.spawn(counter, name) for name in "AB"]
        return [await ref.ask("add") for _ in range(4) for ref in refs] + [await refs[0].once("k").ask("add")]

    replies = await together(*map(use, worlds))
    assert len({own.pop() for own in replies}) == 1
    assert max(Counter(reply for own in replies for reply in own).values()) == 2  # once for each actor
    clock.now += 55
    await together(*(shop.settle() for shop in worlds))
    readings = [await worlds[0][name].read() for name in "AB"]
    assert [(one.data.count, one.data.beats) for one in readings] == [(13, 5), (12, 5)]
    assert await together(*(shop.aclose() for shop in worlds)) == [None] * 3


async def test_a_busy_world_does_not_starve_another(database):
    chart = Chart("hot", data={"count": 0}).on("spin", do="count += 1; send(me.ref, 'spin')")
    chart.handle("slow")(lambda me: sum(range(300_000)) and "served")
    async with DurableWorld(database, charts=[chart]) as busy:
        await (await busy.spawn(chart, "A")).send("spin")
        async with DurableWorld(database, charts=[chart]) as other:
            assert await other["A"].ask("slow") == "served"


async def test_a_world_without_the_chart_asks_one_that_has_it(database):
    async with DurableWorld(database, charts=[order]) as shop, DurableWorld(database) as front:
        await shop.spawn(order, "A")
        assert await front["A"].ask("pay", amount=2) == 7
        with pytest.raises(ValueError, match="no refunds"):
            await front["A"].ask("pay", amount=-1)
        seen = await front["A"].read()
        assert seen.is_in("open") and (seen.data.paid, seen.timers) == (2, (await shop["A"].read()).timers)
        assert await front.set_aside() == []


async def test_a_call_waits_for_a_lock_while_the_event_loop_goes_on(database, loop):
    async with DurableWorld(database, charts=[order]) as shop, impatient_world(database, order) as impatient:
        ref = await shop.spawn(order, "A")
        async with anyio.create_task_group() as group:
            with locked(database, "A"):  # which only this event loop can end
                group.start_soon(lambda: ref.ask("pay", amount=1))
                errors = await together(impatient["A"].ask("pay", amount=2), impatient["A"].send("pay", amount=4))
                assert [type(error) for error in errors] == [Unavailable] * 2
                assert (await ref.read()).data.paid == 0
        assert await patiently(impatient["A"].read) == await ref.read() and await ref.ask("pay", amount=0) == 8
        assert await shop.set_aside() == []


async def test_a_locked_actor_holds_up_no_other(server):
    database = server.new_url()
    async with DurableWorld(database, charts=[order]) as shop, anyio.create_task_group() as group:
        held, free = await shop.spawn(order, "held"), await shop.spawn(order, "free")
        with locked(database, "held"):
            group.start_soon(lambda: held.ask("pay", amount=1))
            assert [await free.ask("pay", amount=1) for _ in range(3)] == [8, 7, 6]


async def test_a_full_disk_fails_calls_and_loses_nothing(tmp_path, monkeypatch):
    pages, begin = 1_000_000, sqlite.Sqlite.begin

    def within_pages(self, connection, gate):
        connection.execute(f"PRAGMA max_page_count = {pages}")
        return begin(self, connection, gate)

    monkeypatch.setattr(sqlite.Sqlite, "begin", within_pages)
    chart = Chart("bag", data={"held": ""}).on("grow", do=lambda me: me.set(held=me.data.held + "x" * 50_000))
    async with DurableWorld(tmp_path / "shop.db", charts=[chart]) as shop:
        ref, pages = await shop.spawn(chart, "A"), 1
        with pytest.raises(Unavailable, match="disk is full"):
            await ref.ask("grow")
        await ref.send("grow")  # which is small
        with pytest.raises(Unavailable, match="disk is full"):
            await ref.ask("grow")
        pages = 1_000_000
        await shop.settle()
        assert (len((await ref.read()).data.held), await shop.set_aside()) == (50_000, [])


@pytest.mark.parametrize(("moment", "error"), [("IMMEDIATE", Unavailable), ("DEFERRED", OutcomeUnknown)])
async def test_a_full_server_fails_calls_and_loses_nothing(server, moment, error):
    """A trigger raises the server's error for a full disk, either in a statement or in the commit."""
    database = server.new_url()
    async with DurableWorld(database, charts=[order]) as shop:
        ref = await shop.spawn(order, "A")
        query(
            database,
            f"""CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN RAISE disk_full USING MESSAGE = ''no space left''; END';
            CREATE CONSTRAINT TRIGGER no_space AFTER UPDATE ON fsm_actors INITIALLY {moment}
                FOR EACH ROW WHEN (NEW.saved <> OLD.saved) EXECUTE FUNCTION refuse()""",
        )
        with pytest.raises(error, match="no space left"):
            await ref.once("k").ask("pay", amount=1)
        await ref.send("pay", amount=2)  # which can be stored, but not handled
        with pytest.raises(error, match="no space left"):
            await ref.ask("pay", amount=4)
        assert (await ref.read()).data.paid == 0
        query(database, "DROP FUNCTION refuse CASCADE")
        await shop.settle()
        assert (await ref.once("k").ask("pay", amount=1), await shop.set_aside()) == (6, [])


@pytest.mark.slow
async def test_a_world_outlasts_its_server(server, caplog):
    caplog.set_level(logging.DEBUG)
    database = server.new_url()
    async with DurableWorld(database, charts=[order]) as shop, impatient_world(database, order) as impatient:
        ref = await shop.spawn(order, "A")
        await ref.send("pay", amount=1)
        await shop.settle()
        server.stop()
        try:
            errors = await together(impatient["A"].ask("pay", amount=4), impatient["A"].read(), impatient.settle())
        finally:
            reply, _ = await together(ref.ask("pay", amount=2), anyio.to_thread.run_sync(server.start))
        assert [type(error) for error in errors] == [Unavailable] * 3 and reply == 6
        assert await shop.set_aside() == []
    assert "a transaction failed" in caplog.text and PASSWORD not in caplog.text + str(errors)


@pytest.mark.parametrize("is_committed", [False, True])
async def test_a_connection_that_breaks_in_its_commit_leaves_the_outcome_unknown(server, monkeypatch, is_committed):
    import psycopg

    database, execute, armed = server.new_url(), psycopg.Connection.execute, []

    def breaking(connection, statement, *rest):
        if "UPDATE fsm_actors SET revision" in statement and armed == [True]:
            armed[:] = [connection]
        if statement == "COMMIT" and armed == [connection]:
            armed.clear()
            if is_committed:
                execute(connection, statement)
            connection.close()
        return execute(connection, statement, *rest)

    monkeypatch.setattr(psycopg.Connection, "execute", breaking)
    async with DurableWorld(database, charts=[order]) as shop:
        ref = await shop.spawn(order, "A")
        armed.append(True)
        with pytest.raises(OutcomeUnknown):
            await ref.once("k").ask("pay", amount=2)
        assert (await ref.read()).data.paid == 2 * is_committed
        assert [await ref.once("k").ask("pay", amount=2), await ref.ask("pay", amount=1)] == [7, 6]


async def test_a_call_that_gives_up_during_its_commit_says_so(database, monkeypatch):
    go, pass_through = Event(), Gate.pass_through
    async with DurableWorld(database, charts=[order]) as shop, impatient_world(database, order) as impatient:
        ref = await shop.spawn(order, "A")
        monkeypatch.setattr(Gate, "pass_through", lambda gate: pass_through(gate) or go.wait(20))
        with pytest.raises(OutcomeUnknown):
            await patiently(lambda: impatient["A"].ask("pay", amount=2))
        go.set()
        assert await ref.ask("pay", amount=1) == 6


async def test_no_error_shows_the_password(server):
    secret, place = "hunter2", f"127.0.0.1:{server.port}"
    for url in [
        f"postgresql://tester:{secret}@{place}/postgres",
        f"postgresql://tester:{secret}%zz@{place}/postgres",
        f"postgresql://tester:a@{secret}@{place}/postgres",
        f"postgresql://tester:{secret}/b@{place}/postgres",
        f"postgresql://tester:{secret}@[{place}/postgres",
        f"postgresql://{place}/postgres?user=tester&password={secret}",
        f"postgresql://{place}/postgres?password={secret}&colour=red",
        f"postgresql+psycopg://tester:{secret}@{place}/postgres",
        f"host=127.0.0.1 password={secret}",
    ]:
        shop = None
        with pytest.raises((Unavailable, UsageError)) as caught:
            await (shop := DurableWorld(url)).start()
        assert secret not in "".join(traceback.format_exception(caught.value)) + repr(shop and vars(shop))
        assert caught.value.__context__ is None


async def test_the_tables_live_beside_others_and_have_a_version(database):
    query(database, "CREATE TABLE actors (name text)")
    async with DurableWorld(database, charts=[order]) as one, DurableWorld(database, [order], prefix="b_") as other:
        await one.spawn(order, "A")
        assert await other.select(order) == []
    assert query(database, "SELECT name, chart, states FROM fsm_actors") == [("A", "order", '["open"]')]
    query(database, "UPDATE fsm_format SET version = 2")
    with pytest.raises(SnapshotError, match="upgrade fsm-actors"):
        await DurableWorld(database).start()


async def test_bad_arguments(tmp_path):
    path = tmp_path / "shop.db"
    for options in [{"prefix": "x; DROP"}, {"timeout": 0}, {"lease": 0}, {"cache": -1}, {"version": 1.5}, {"clock": 3}]:
        with pytest.raises(UsageError, match=next(iter(options))):
            DurableWorld(path, **options)
    with pytest.raises(UsageError, match="outlasts it"):
        DurableWorld(":memory:")
    with pytest.raises(UsageError, match="several of the charts"):
        await DurableWorld(path, charts=[order, order_chart()]).start()
    with pytest.raises(UsageError, match="seconds since 1970"):
        await DurableWorld(path, clock=lambda: None).start()
    path.write_text("a shopping list, and no database at all" * 9)
    for wrong, cause in [(path, "not a database"), (tmp_path / "missing" / "shop.db", "unable to open")]:
        with pytest.raises(Unavailable, match=cause):
            await DurableWorld(wrong).start()


async def test_the_log_of_sqlite_is_synced_and_stays_short(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOG_BYTES", 100_000)
    async with DurableWorld(tmp_path / "shop.db", charts=[order]) as shop:
        ref = await shop.spawn(order, "A")
        for _ in range(60):
            await ref.ask("pay", amount=0)
        assert (tmp_path / "shop.db-wal").stat().st_size < 300_000
        assert await shop._dispatcher.transact(lambda sql: sql("PRAGMA synchronous")) == [(2,)]
    assert [path.name for path in tmp_path.iterdir()] == ["shop.db"]
