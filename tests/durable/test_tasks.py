"""Tasks: when they start, what they see, and who takes them over."""

import dataclasses
from types import SimpleNamespace

import anyio
import pytest

from fsm_actors import Chart, UsageError, limits
from fsm_actors.durable import DurableWorld
from tests.durable.support import order_chart, query, together, until

pytestmark = pytest.mark.anyio


class Declined(Exception):
    pass


def job_chart(catches=True):
    """Its task is `shared.work`, and `shared.log` has each run and each end of one."""
    job = Chart("job", data={"results": [], "notes": []})
    working, idle = job.state("working"), job.state("idle")
    working.on("leave", to=idle).on_exit(lambda me: me.shared.log.append("exit"))
    idle.on("again", to=working)
    job.on("note", do="notes.append(event.text)").on("bounce", to=working, do="notes = notes[99]")
    job.handle("count")(lambda me: len(me.data.notes))
    on_error = {"to": idle, "do": lambda me, event: me.data.results.append(isinstance(event.error, Declined))}

    @working.task(done={"to": idle, "do": "results.append(1 / event.result)"}, error=on_error if catches else None)
    async def work(me):
        me.shared.log.append("run")
        try:
            return await me.shared.work(me)
        finally:
            me.shared.log.append("end")

    return job


job = job_chart()


def world(database, work, chart=job, **options):
    return DurableWorld(database, charts=[chart], shared=SimpleNamespace(work=work, log=[]), **options)


async def for_ever(me):
    await anyio.sleep_forever()


async def one(me):
    return await me.call(lambda: 1)


async def test_a_task_starts_after_its_commit_and_acts_from_outside(database, loop):
    async def work(me):
        assert query(database, "SELECT states FROM fsm_actors WHERE name = 'A'") == [('["working"]',)]
        me.send(me.ref, "note", text="first")
        me.send("nobody", "note", text="lost")
        assert await me.ask("A", "count") == await me.ask(me.ref.once("c"), "count") == 1
        with pytest.raises(UsageError, match="takes no `once` key"):
            me.send(me.ref.once("k"), "note", text="never")
        assert (dataclasses.asdict(me.data)["notes"], me.is_in("working"), me.sender) == ([], True, None)
        for slip in (lambda: setattr(me.data, "notes", []), lambda: me.goto("idle"), lambda: me.set(notes=[])):
            with pytest.raises(UsageError, match="read-only copy"):
                slip()
        await me.world.spawn(job, "B", state="idle")
        await me.ref.once("k").send("note", text="second")
        assert await me.ask(me.ref.once("c"), "count") == 1
        me.send(me.ref, "note", text="third")
        return 2

    async with world(database, work) as shop:
        ref = await shop.spawn(job, "A")
        await shop.settle()
        data = (await ref.read()).data
        assert (data.results, data.notes) == ([0.5], ["first", "second", "third"])
        assert [item.actor for item in await shop.set_aside()] == ["nobody"]
        with pytest.raises(IndexError):
            await ref.ask("bounce")
        await shop.settle()
        assert shop.shared.log == ["run", "end", "exit"]
        assert await shop.select(job, "idle") == ["A", "B"] and query(database, "SELECT * FROM fsm_tasks") == []


async def test_errors_reach_their_rule_or_are_set_aside(database):
    async def work(me):
        if me.ref.name == "declined":
            raise Declined("no funds")
        return 0 if me.ref.name == "zero" else object()

    for prefix, chart in [("caught_", job), ("loose_", job_chart(catches=False))]:
        async with world(database, work, chart, prefix=prefix) as shop:
            refs = [await shop.spawn(chart, name) for name in ("declined", "unsavable", "zero")]
            await shop.settle()
            results = [(await ref.read()).data.results for ref in refs]
            items = sorted((item.actor, item.kind, item.error.partition(":")[0]) for item in await shop.set_aside())
        if chart is job:
            assert results == [[True], [], []]
            assert items == [("unsavable", "task", "UsageError"), ("zero", "task", "ZeroDivisionError")]
        else:
            assert [error for _, _, error in items] == ["Declined", "UsageError", "ZeroDivisionError"]
        async with world(database, work, chart, prefix=prefix) as shop:
            await shop.settle()
            assert shop.shared.log == []  # a task whose result is set aside has ended


async def test_leaving_the_state_cancels_the_task_in_any_world(database, loop):
    async with world(database, for_ever) as first, world(database, one) as second:
        refs = await first.spawn(job, "A"), await first.spawn(job, "B")
        await until(lambda: first.shared.log.count("run") == 2)
        await together(refs[0].ask("leave"), second["B"].ask("leave"))
        await until(lambda: first.shared.log.count("end") == 2)
        await second["B"].ask("again")
        await first.settle()
        assert [(await ref.read()).data.results for ref in refs] == [[], [1]]


async def test_closing_runs_no_exit_hook_and_hands_tasks_on(database, loop):
    async def tidy(me):
        try:
            await anyio.sleep_forever()
        finally:
            me.send(me.ref, "note", text="tidied")

    async with world(database, one, lease="1h") as second:
        async with world(database, tidy, lease="1h") as first:
            await first.spawn(job, "A")
            await until(lambda: first.shared.log)
        assert first.shared.log == ["run", "end"]
        await second.settle()
        data = (await second["A"].read()).data
        assert (data.results, data.notes) == ([1], ["tidied"])


async def test_only_one_of_two_overlapping_runs_counts(database, monkeypatch):
    go = anyio.Event()

    async def slow(me):
        with anyio.CancelScope(shield=True):
            await go.wait()
        return 1

    async with world(database, slow) as first, world(database, slow) as second:
        ref = await first.spawn(job, "A")
        await until(lambda: first.shared.log)
        monkeypatch.setattr(first._dispatcher.runner._poller, "poll", lambda: anyio.sleep(0.005))  # it falls silent
        await ref.ask("count")
        query(database, "UPDATE fsm_tasks SET expires = 0")
        await until(lambda: second.shared.log)
        go.set()
        await until(lambda: "end" in first.shared.log)
        await until(lambda: not first._dispatcher.runner.tasks.running)
        await second.settle()
        assert (await ref.read()).data.results == [1]


async def test_a_living_world_renews_its_leases(database):
    async with world(database, for_ever, lease=0.3) as shop:
        await shop.spawn(job, "A")
        times = set()
        await until(lambda: times.update(query(database, "SELECT expires FROM fsm_tasks")) or len(times) > 2)
        assert shop.shared.log == ["run"]


async def test_tasks_beyond_the_limit_wait(database, monkeypatch):
    monkeypatch.setattr(limits, "DURABLE_TASKS", 2)
    most = 0

    async def work(me):
        nonlocal most
        await anyio.sleep(0)
        most = max(most, me.shared.log.count("run") - me.shared.log.count("end"))
        return 1

    async with world(database, work) as shop:
        await together(*(shop.spawn(job, f"J{number}") for number in range(5)))
        await shop.settle()
        assert (most, await shop.counts(job)) == (2, {"job": {"idle": 5}})


async def test_a_task_sleeps_by_the_worlds_clock(database, clock):
    async def work(me):
        began = me.now
        await me.sleep("1h")
        return me.now - began

    async with world(database, work, clock=clock) as shop:
        ref = await shop.spawn(job, "A")
        await until(lambda: shop.shared.log)
        clock.now += 4000
        await shop.settle()
        assert (await ref.read()).data.results == [1 / 4000]


async def test_a_world_leaves_the_tasks_of_other_charts_alone(database):
    async with world(database, for_ever) as shop:
        await shop.spawn(job, "A")
    async with DurableWorld(database, charts=[order_chart()]) as other:
        await other.settle()
        assert query(database, "SELECT owner FROM fsm_tasks") == [(None,)]
