"""Actors that were stored under an earlier chart, and two versions side by side."""

import warnings

import anyio
import pytest

from fsm_actors import Chart, FsmWarning, SnapshotError, UnknownName, UsageError
from fsm_actors.durable import DurableWorld, Unavailable
from tests.durable.support import NOON, query, together, until

pytestmark = pytest.mark.anyio


def ticket_chart(waiting="open", field="count", delay=100, extra=None, more_states=("held",)):
    chart = Chart("ticket", data={field: 0, "closed_at": 0.0, **(extra or {})})
    chart.state(waiting).after(delay, to=chart.state("closed"), do="closed_at = now")
    for name in more_states:
        chart.state(name)
    chart.on("add", do=f"{field} += 1")
    return chart


old = ticket_chart()


async def store(database, clock, **states):
    async with DurableWorld(database, charts=[old], clock=clock) as shop:
        await together(*(shop.spawn(old, name, {"count": 5}, state=state) for name, state in states.items()))


async def test_renames(database, clock):
    await store(database, clock, A="open", B="open")
    new = ticket_chart("waiting", "total", extra={"note": "none"})
    renames = {"rename_states": {"open": "waiting"}, "rename_fields": {"count": "total"}}
    async with DurableWorld(database, charts=[new], clock=clock, **renames) as shop:
        await shop["A"].ask("add")
        await shop["B"].wait_for("waiting")
        readings = [await shop[name].read() for name in "AB"]
        assert [(one.states, one.data.total, one.data.note) for one in readings] == [
            (["waiting"], 6, "none"),
            (["waiting"], 5, "none"),
        ]
        assert await shop.select(new, "waiting") == ["A", "B"]
        assert await shop.counts() == {"ticket": {"waiting": 2}}
        assert [await shop.migrate(), await shop.migrate()] == [1, 0]
        assert query(database, "SELECT DISTINCT states FROM fsm_actors") == [('["waiting"]',)]


@pytest.mark.parametrize(
    ("renames", "error", "cause"),
    [
        ({"rename_states": {"open": "held"}}, UsageError, "renames 'open', which the chart 'ticket' still has"),
        ({"rename_fields": {"count": "closed_at"}}, UsageError, "renames 'count', which the chart 'ticket' still has"),
        ({"rename_fields": {"count": None}}, UsageError, "drops 'count'"),
        ({"rename_states": {"new": "opne"}}, UnknownName, "did you mean 'open'"),
        ({"rename_fields": {"n": "cuont"}}, UnknownName, "did you mean 'count'"),
        ({"rename_states": {"new": None}}, UsageError, "takes names as text"),
    ],
)
async def test_bad_renames_are_refused(tmp_path, renames, error, cause):
    with pytest.raises(error, match=cause):
        await DurableWorld(tmp_path / "shop.db", charts=[old], **renames).start()


async def test_dropping_a_field_must_be_asked_for(database, clock):
    await store(database, clock, A="open")
    new = ticket_chart(field="total")
    async with DurableWorld(database, charts=[new], clock=clock) as shop:
        with pytest.raises(SnapshotError, match=r"rename_fields=\{'count': None\}"):
            await shop["A"].ask("add")
    async with DurableWorld(database, charts=[new], clock=clock, rename_fields={"count": None}) as shop:
        await shop["A"].ask("add")
        assert (await shop["A"].read()).data.total == 1


@pytest.mark.filterwarnings("ignore:settle has passed over")
async def test_an_actor_that_cannot_be_migrated_is_left_as_it_is_stored_with_its_mail(database, clock):
    await store(database, clock, fits="open", misfit="held")
    stored = "SELECT saved, revision FROM fsm_actors WHERE name = 'misfit'"
    before = query(database, stored)
    async with DurableWorld(database, charts=[ticket_chart(more_states=())], clock=clock) as shop:
        await together(shop["misfit"].send("add"), shop["fits"].send("add"))
        await shop.settle()
        errors = await together(shop["misfit"].ask("add"), shop["misfit"].read())
        with pytest.warns(FsmWarning, match="left 1 of the actors as they are.*'misfit'"):
            assert await shop.migrate() == 0
        assert {type(error) for error in errors} == {SnapshotError}
        assert all("'held' is gone" in str(error) and "fallback" not in str(error) for error in errors)
        assert ((await shop["fits"].read()).data.count, await shop.set_aside()) == (6, [])
    assert query(database, stored) == before
    async with DurableWorld(database, charts=[old], clock=clock) as shop:
        await shop.settle()
        assert (await shop["misfit"].read()).data.count == 6


async def test_changed_timers_reach_idle_actors_through_migrate(database, clock):
    await store(database, clock, A="open")
    clock.now += 50
    async with DurableWorld(database, charts=[ticket_chart(delay=10)], clock=clock) as shop:
        await shop.settle()
        assert await shop.select("ticket", "open") == ["A"]
        assert await shop.migrate() == 1
        assert (await shop["A"].read()).data.closed_at == NOON + 10


async def test_a_timer_that_is_gone_gives_a_warning(database, clock):
    await store(database, clock, A="open")
    new = ticket_chart("start", more_states=["open"])
    clock.now += 200
    with pytest.warns(FsmWarning, match="is gone, so it will not fire"):
        async with DurableWorld(database, charts=[new], clock=clock) as shop:
            await shop.settle()
            assert await shop.select(new, "open") == ["A"]


async def test_new_regions_and_tasks_start_and_old_tasks_go_on(database):
    async def wait(me):
        me.shared.append("wait")
        await anyio.sleep_forever()

    async def greet(me):
        me.shared.append("greet")

    def build(is_new):
        chart = Chart("worker", parallel=True)
        chart.state("hands").task(wait)
        if is_new:
            chart.task(greet)
            chart.state("mouth").on_enter(lambda me: me.shared.append("mouth"))
        return chart

    async with DurableWorld(database, charts=[chart := build(False)], shared=[]) as shop:
        await shop.spawn(chart, "A")
    async with DurableWorld(database, charts=[build(True)], shared=[]) as shop:
        await until(lambda: len(shop.shared) == 3)
        assert (await shop["A"].read()).states == ["hands", "mouth"]
    assert sorted(shop.shared) == ["greet", "mouth", "wait"]


async def test_old_code_leaves_what_new_code_has_written(database, clock):
    await store(database, clock, A="open", B="open", C="open")
    new = ticket_chart(extra={"note": ""}).on("note", do="note = event.text")
    async with DurableWorld(database, charts=[old], clock=clock) as before:
        async with DurableWorld(database, charts=[new], clock=clock, version=1) as after:
            await before["A"].ask("add")
            await after["A"].ask("note", text="new")
            await after["B"].send("note", text="by mail")
        await before["A"].send("add")
        clock.now += 200
        with pytest.warns(FsmWarning, match="version 1, and this world has version 0.*a version above 1"):
            await before.settle()
        assert await before.select(old, "closed") == ["C"]
        assert [type(error) for error in await together(before["A"].ask("add"), before["B"].ask("add"))] == [
            Unavailable
        ] * 2
        assert (await before["A"].read()).data.note == "new" and await before.migrate() == 0
    async with DurableWorld(database, charts=[new], clock=clock, version=1) as after:
        await after.settle()
        assert (await after["B"].read()).data.note == "by mail"
    async with DurableWorld(database, charts=[old], clock=clock, version=2, rename_fields={"note": None}) as back:
        await back["A"].ask("add")
        seen = await back["A"].read()
        assert (seen.states, seen.data.count, seen.version) == (["closed"], 8, 2)


async def test_a_dropped_field_goes_from_the_calls_of_a_sub_behaviour_too(tmp_path):
    def build(data):
        errand, chart = Chart("errand", data=data), Chart("walker")
        errand.state("going")
        chart.state("idle")
        return chart.on("go", push=chart.include(errand), args={"goal": "event.goal"})

    async with DurableWorld(tmp_path / "shop.db", charts=[chart := build({"goal": 0, "speed": 1})]) as shop:
        ref = await shop.spawn(chart, "A")
        await together(ref.ask("go", goal=1), ref.ask("go", goal=2))
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always", FsmWarning)
        async with DurableWorld(
            tmp_path / "shop.db", [build({"goal": 0})], rename_fields={"errand.speed": None}
        ) as shop:
            assert (await shop.migrate(), (await shop["A"].read()).data.errand.goal) == (1, 2)
    assert not given


async def test_the_mail_of_a_new_state_is_sent_once_however_the_actor_is_loaded(database):
    def build(is_new):
        chart = Chart("host", data={"greetings": 0}, parallel=True).on("hello", do="greetings += 1")
        chart.state("hands")
        if is_new:
            chart.state("mouth").on_enter("send(me.ref, 'hello')")
        return chart

    async with DurableWorld(database, charts=[chart := build(False)]) as shop:
        await shop.spawn(chart, "A")
    async with DurableWorld(database, charts=[build(True)]) as shop:
        await together(shop["A"].ask("unheard of"))
        await shop.settle()
        assert (await shop["A"].read()).data.greetings == 1


async def test_after_a_mere_rename_a_newly_deferred_event_is_offered_once(database, clock):
    await store(database, clock, A="open")
    new, offers = ticket_chart("waiting"), []
    new["waiting"].on("job", when=lambda: offers.append(1)).defer("job")
    async with DurableWorld(database, charts=[new], clock=clock, rename_states={"open": "waiting"}) as shop:
        await shop["A"].send("job")
        await shop.settle()
    assert offers == [1]


@pytest.mark.parametrize("work", ["timer", "task"])
async def test_work_that_waits_for_a_higher_version_is_logged_once(database, clock, caplog, monkeypatch, work):
    monkeypatch.setattr("fsm_actors.engine.logs._host_uses_structlog", lambda: False)
    monkeypatch.setattr("fsm_actors.durable.polling._LEFT_FOR_OTHERS", 0.0)  # so that each poll looks
    chart = Chart("ticket")
    chart.state("timer").after("14d", to=chart.state("closed"))
    chart.state("task").task(lambda me: anyio.sleep_forever())
    async with DurableWorld(database, charts=[chart], clock=clock, version=2) as shop:
        await shop.spawn(chart, "idle", state="timer")
    async with DurableWorld(database, charts=[chart], clock=clock) as shop:
        await shop.settle()
        [timer] = (await shop["idle"].read()).timers
        assert (timer.state, timer.label, timer.due.timestamp()) == ("timer", "after 14d", NOON + 14 * 86_400)
    assert not caplog.text
    if work == "timer":
        clock.now += 15 * 86_400
    else:
        async with DurableWorld(database, charts=[chart], clock=clock, version=2) as shop:
            await shop.spawn(chart, "busy", state="task")
    async with DurableWorld(database, charts=[chart], clock=clock) as shop:
        for _ in range(3):
            with pytest.warns(FsmWarning, match="waits for a higher version"):
                await shop.settle()
    assert caplog.text.count("waiting for a world of a higher version") == 1


async def test_overdue_work_of_a_renamed_chart_is_logged_once(database, clock, caplog, monkeypatch):
    monkeypatch.setattr("fsm_actors.engine.logs._host_uses_structlog", lambda: False)
    monkeypatch.setattr("fsm_actors.durable.polling._LEFT_FOR_OTHERS", 0.0)  # so that each poll looks
    old, idle, new = Chart("sub"), Chart("customer"), Chart("subscription")
    old.state("trial").after("14d", to=old.state("over"))

    async def serve(*charts):
        async with DurableWorld(database, charts=charts, clock=clock) as shop:
            for _ in range(3):
                await shop.settle()

    async with DurableWorld(database, charts=[old, idle], clock=clock) as shop:
        await shop.spawn(old, "ann")
        await shop.spawn(idle, "bob")
    await serve(new)
    clock.now += 15 * 86_400
    await serve()
    assert not caplog.text
    await serve(new)
    assert caplog.text.count("no world seems to run the chart 'sub'") == 1


def charging(name=None, note=None, on_root=False):
    """Its task's function has that name, and code that depends on `note`."""
    chart, space = Chart("sub"), {}
    pending = chart.state("pending")
    if name:
        exec(f"async def {name}(me):\n    me.shared.append({note!r})", space)
        (chart if on_root else pending).task(space[name])
    return chart


@pytest.mark.parametrize("changed", [("charge_card", "new"), ("charge", "old", True)], ids=["renamed", "moved"])
@pytest.mark.parametrize("between", [("charge_card", "old"), ()], ids=["rename first", "remove first"])
async def test_a_finished_task_is_not_run_again_by_a_deploy(tmp_path, changed, between):
    runs = []

    async def deploy(*task):
        async with DurableWorld(tmp_path / "shop.db", charts=[chart := charging(*task)], shared=runs) as shop:
            await shop.spawn(chart, "A")
            await shop.migrate()
            await shop.settle()

    await deploy("charge", "old")
    with pytest.warns(FsmWarning) as warned:
        await deploy(*changed)
    assert "may repeat the work of the finished task 'charge'" in str(warned[0].message) and runs == ["old"]
    await deploy(*between)
    await deploy("charge_card", "new")
    assert runs == (["old"] if between else ["old", "new"])


async def test_replacing_a_running_task_gives_a_warning(tmp_path):
    waiting = Chart("sub")
    waiting.state("pending").task(lambda me: anyio.sleep_forever())
    async with DurableWorld(tmp_path / "shop.db", charts=[waiting]) as shop:
        await shop.spawn(waiting, "A")
    with pytest.warns(FsmWarning, match="may repeat the work of the running task"):
        async with DurableWorld(tmp_path / "shop.db", charts=[charging("charge", "new")], shared=[]) as shop:
            await shop.settle()
    assert shop.shared == ["new"]
