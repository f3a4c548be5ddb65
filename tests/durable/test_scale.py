"""Work is counted, never timed: commits for many callers, and what stored actors add to an event or an idle poll."""

import random

import pytest

from fsm_actors import Chart
from fsm_actors.durable import DurableWorld
from fsm_actors.durable.sql.database import Database
from fsm_actors.durable.sql.sqlite import Sqlite
from tests.durable.support import order_chart, query, together

pytestmark = pytest.mark.anyio
order = order_chart()
READ_ROWS = "SELECT coalesce(sum(pg_stat_get_xact_tuples_returned(oid)), 0) FROM pg_class WHERE relname ~ '^fsm.'"


@pytest.fixture
def transactions(monkeypatch):
    """For each: whether it may write, and its cost, in hundreds of SQLite's instructions or in rows on PostgreSQL."""
    done, transact = [], Database._transact

    def counted(self, work, gate):
        def measured(sql):
            if isinstance(self, Sqlite):
                steps = []
                sql._connection.set_progress_handler(lambda: steps.append(1), 100)
                result, cost = work(sql), len(steps)
            else:
                [(before,)], result, [(after,)] = sql(READ_ROWS), work(sql), sql(READ_ROWS)
                cost = after - before
            done.append((gate is not None, cost))
            return result

        return transact(self, measured, gate)

    monkeypatch.setattr(Database, "_transact", counted)
    return done


async def test_callers_share_commits_and_machines_stay_in_memory(database, loop, transactions, monkeypatch):
    async with DurableWorld(database, charts=[order]) as shop:
        refs = await together(*(shop.spawn(order, f"A{number}") for number in range(100)))
        monkeypatch.setattr("fsm_actors.durable.charts.LoadedMachine", None)
        transactions.clear()

        async def pay(ref):
            return [await ref.ask("pay", amount=1) for _ in range(3)]

        assert await together(*map(pay, refs)) == [[8, 7, 6]] * 100
        assert sum(writes for writes, _ in transactions) <= 6


async def test_stored_actors_make_nothing_dearer(database, transactions, clock):
    async def work(me):
        me.send("A", "note", text="done")

    helper = Chart("helper")
    working = helper.state("working")
    working.task(work, done=helper.state("resting").after(1, to=helper.state("gone", final=True)))
    helper.on_enter(lambda me: me.send_after(9, "A", "note").cancel())
    async with DurableWorld(database, charts=[order], clock=clock) as shop:
        await shop.spawn(order, "A")
    numbers = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)"
    for statement in [
        """fsm_actors SELECT 'idle' || i, chart, states, '', ended, version, layout, revision, timer, due, 0, 0, NULL,
            saved FROM n, fsm_actors""",
        "fsm_mail (actor, due, ticket, message) SELECT 'idle' || i, 9000000000000000, 't' || i, '{}' FROM n",
        "fsm_keys SELECT 'A', 'key' || i, '', 1, '{}', 9000000000000000 FROM n",
        "fsm_set_aside (actor, created, error, message) SELECT 'idle' || i, 0, '{}', '{}' FROM n",
    ]:
        query(database, f"{numbers} INSERT INTO {statement}")
    transactions.clear()
    async with DurableWorld(database, charts=[order, helper], clock=clock) as shop:
        await shop.spawn(helper, "H")
        await shop["A"].once("new").ask("pay", amount=1)
        await shop["A"].once("newer").send("pay", amount=8)
        await shop.settle()
        clock.now += 2
        await shop["H"].wait_for("gone")
        assert await shop.select(order, "paid") == ["A"] and (await shop["A"].read()).data.log == ["done"]
        assert (await shop.purge(0), await shop.set_aside("A")) == (1, [])
    assert 0 < max(cost for _, cost in transactions) < 100  # whereas a scan takes 150 or more


async def test_a_long_list_of_states_is_stored_and_found(database):
    wide, chance = Chart("wide", parallel=True), random.Random(1)
    for number in range(60):
        region = wide.state(f"region{number}")
        region.state(chance.randbytes(40).hex()).on(f"move{number}", to=region.state(f"moved{number}"))
    async with DurableWorld(database, charts=[wide]) as shop:
        await together(shop.spawn(wide, "A"), shop.spawn(wide, "B"))
        await shop["B"].ask("move59")
        await shop["B"].wait_for("moved59")
        assert (await shop.select(wide, "moved59"), await shop.select(wide, "region59")) == (["B"], ["A", "B"])
        counts = (await shop.counts())["wide"]
        assert (counts.total(), counts["region59/moved59"]) == (120, 1)
