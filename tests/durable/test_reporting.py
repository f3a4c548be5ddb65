"""What goes wrong without an error for any caller must still come to light."""

import logging
from contextlib import contextmanager

import anyio
import pytest

from fsm_actors import Chart, FsmWarning, UsageError
from fsm_actors.durable import DurableWorld, Unavailable
from tests.durable.support import order_chart, together, until

pytestmark = pytest.mark.anyio
order = order_chart()


@contextmanager
def no_logging():
    """As in a program that has not set up logging. Pytest adds its handlers after the fixtures have run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        patch.setattr("fsm_actors.engine.logs._host_uses_structlog", lambda: False)
        yield


def charging_with(work):
    chart = Chart("sub", data={"receipts": [], "result": "none yet"})
    charging = chart.state("charging")
    chart.state("active"), chart.state("past_due").after("1h", to=charging)
    charging.task(done={"to": "active", "do": "result = event.result"}, error="past_due")(work)
    return chart


async def unstorable(me):
    return object()


async def too_large(me):
    return "x" * 20_000_000


async def appends(me):
    me.data.receipts.append("ch_1")
    return "ch_1"


@pytest.mark.parametrize(
    ("work", "cause", "result"),
    [(unstorable, "no JSON form", None), (too_large, "the limit", None), (appends, "read-only copy", "ch_1")],
)
async def test_a_task_that_succeeds_but_loses_something_waits_for_an_operator(tmp_path, capsys, work, cause, result):
    chart = charging_with(work)
    with no_logging():
        async with DurableWorld(tmp_path / "shop.db", charts=[chart]) as shop:
            ref = await shop.spawn(chart, "S")
            await shop.settle()
            [item] = await shop.set_aside()
            assert cause in item.error and cause in capsys.readouterr().err
            assert (await ref.read()).states == ["charging"]
            await shop.retry(item)
            await shop.settle()
            seen = await ref.read()
            assert (seen.states, seen.data.result, await shop.set_aside()) == (["active"], result, [])


async def test_an_assignment_in_a_task_does_not_pass_for_a_failure_of_its_work(tmp_path):
    async def assigns(me):
        me.data.result = "ch_1"

    async with DurableWorld(tmp_path / "shop.db", charts=[chart := charging_with(assigns)]) as shop:
        ref = await shop.spawn(chart, "S")
        await shop.settle()
        [item] = await shop.set_aside()
        assert "cannot assign me.data.result" in item.error and (await ref.read()).states == ["charging"]


async def returns_the_call(me):
    return me.call(print)


async def drops_the_call(me):
    me.call(print)
    await me.sleep(0)


async def returns_a_coroutine(me):
    return appends(me)


async def returns_one_inside(me):
    (wait := anyio.sleep(0)).close()  # or Python would warn of it
    return {"receipt": wait}


@pytest.mark.parametrize("work", [returns_the_call, drops_the_call, returns_a_coroutine, returns_one_inside])
async def test_a_forgotten_await_never_leads_to_done(tmp_path, work):
    async with DurableWorld(tmp_path / "shop.db", charts=[chart := charging_with(work)]) as shop:
        ref = await shop.spawn(chart, "S")
        await shop.settle()
        [item] = await shop.set_aside()
        assert "put `await` before" in item.error and "succeeded" not in item.error and "register" not in item.error
        await shop.retry(item)
        await shop.settle()
        assert (await ref.read()).states == ["past_due"]


async def test_calls_that_are_awaited_later_and_sends_need_no_await(tmp_path):
    async def work(me):
        await together(*[me.call(int), me.sleep(0), me.call(int)])
        return me.send(me.ref, "note")

    async with DurableWorld(tmp_path / "shop.db", charts=[chart := charging_with(work)]) as shop:
        ref = await shop.spawn(chart, "S")
        await shop.settle()
        assert (await ref.read()).states == ["active"]


@pytest.mark.parametrize(
    ("unhandled", "fails", "kept"),
    [("drop", False, []), ("set_aside", False, ["Unhandled"]), ("drop", True, ["KeyError"])],
)
async def test_an_outcome_that_no_guard_accepts_comes_to_light(tmp_path, capsys, unhandled, fails, kept):
    async def charge(me):
        me.shared.append("run")
        return {}["card"] if fails else "declined"

    chart = Chart("sub", data={"lenient": False}).on("relent", do="lenient = True")
    rule = {"when": "lenient", "to": "over"}
    chart.state("charging").task(charge, done=rule, error=rule)
    chart.state("over")
    chart.task(lambda me: anyio.sleep(0))  # with no `done` rule, nothing is expected of its result
    with no_logging():
        async with DurableWorld(tmp_path / "shop.db", charts=[chart], unhandled=unhandled, shared=[]) as shop:
            ref = await shop.spawn(chart, "S")
            await shop.settle()
            items = await shop.set_aside()
            assert ([item.error.partition(":")[0] for item in items], shop.unhandled) == (kept, int(not fails))
            await ref.ask("relent")
            await together(*map(shop.retry, items))
            await shop.settle()
            assert ((await ref.read()).states, shop.shared) == (["over" if kept else "charging"], ["run"])
    assert ("KeyError" if fails else "did not take the result of the task 'charge'") in capsys.readouterr().err


async def test_a_rule_sees_what_a_tasks_exception_holds(tmp_path):
    async def charge(me):
        error = LookupError({"code": "declined"})
        error.body, error.payer, error.page, error.response = {"code": ["declined"]}, me.ref, "x" * 2_000_000, object()
        raise error

    def look(me, event):
        error = event.error
        me.data.seen = [error.args[0]["code"], error.body, error.payer.name, getattr(error, me.ref.name, None)]

    chart = Chart("sub", data={"seen": []})
    chart.state("charging").task(charge, error={"do": look})
    async with DurableWorld(tmp_path / "shop.db", charts=[chart]) as shop:
        ref, *_ = [await shop.spawn(chart, name) for name in ("absent", "page", "response")]
        await shop.settle()
        assert (await ref.read()).data.seen == ["declined", {"code": ["declined"]}, "absent", None]
        items = await shop.set_aside()
        assert [f"without its attribute {item.actor!r}" in item.error for item in items] == [True, True]


async def test_an_error_that_a_rule_takes_is_logged(tmp_path, caplog, monkeypatch):
    async def declines(me):
        raise LookupError("no such card")

    monkeypatch.setattr("fsm_actors.engine.logs._host_uses_structlog", lambda: False)
    async with DurableWorld(tmp_path / "shop.db", charts=[chart := charging_with(declines)]) as shop:
        await (await shop.spawn(chart, "S")).wait_for("past_due")
    assert "a task failed" in caplog.text and "no such card" in caplog.text


async def test_unhandled_mail_is_counted_and_the_first_of_a_name_is_shown(tmp_path, capsys):
    with no_logging():
        async with DurableWorld(tmp_path / "shop.db", charts=[order]) as shop:
            ref = await shop.spawn(order, "A")
            await together(ref.send("pya"), ref.send("pya"), ref.send("ship"), ref.send("pay", amount=1), ref.ask("x"))
            await shop.settle()
            assert (shop.unhandled, await shop.set_aside()) == (3, [])
    shown = capsys.readouterr().err
    assert shown.count("did not take 'pya' in 'open'") == shown.count("did not take 'ship'") == 1


async def test_unhandled_mail_can_be_set_aside_and_retried(database):
    async with DurableWorld(database, charts=[order], unhandled="set_aside") as shop:
        ref = await shop.spawn(order, "A")
        await ref.once("k").send("ship", by="air")
        await ref.ask("pay", amount=9)
        await ref.once("k").send("ship", by="air")
        await shop.settle()
        [item] = await shop.set_aside()
        assert item.event.by == "air" and item.error.startswith("Unhandled: 'A' did not take 'ship' in 'open'")
        await shop.retry(item)
        await shop.settle()
        assert ((await ref.read()).outcome, await shop.set_aside()) == ("shipped", [])
    with pytest.raises(UsageError, match="'drop' or 'set_aside'"):
        DurableWorld(database, unhandled="keep")


async def test_deferred_gathered_and_raised_events_are_not_set_aside_as_unhandled(tmp_path):
    chart = Chart("parcel")
    first, second = chart.state("first"), chart.state("second")
    first.defer("late")
    first.gather(events=["a", "b"], to=second)
    second.on("late", do=lambda me: me.emit("nobody_listens"))
    chart.on("noise")
    async with DurableWorld(tmp_path / "shop.db", charts=[chart], unhandled="set_aside") as shop:
        ref = await shop.spawn(chart, "P")
        for name in ("late", "noise", "a", "b"):
            await ref.send(name)
        await shop.settle()
        assert ((await ref.read()).states, await shop.set_aside()) == (["second"], [])


async def test_an_actor_that_cannot_be_migrated_shows_without_any_set_up(tmp_path, capsys, clock):
    async with DurableWorld(tmp_path / "shop.db", charts=[order], clock=clock) as shop:
        await shop.spawn(order, "A")
    clock.now += 7200
    changed = Chart("order", data={"total": 9, "paid": 0, "log": []})
    changed.state("other")
    with no_logging(), pytest.warns(FsmWarning, match="passed over 1 of the actors, such as 'A'"):
        async with DurableWorld(tmp_path / "shop.db", charts=[changed], clock=clock) as shop:
            await shop.settle()
    assert "the saved state 'open' is gone" in capsys.readouterr().err


@pytest.mark.slow
async def test_opening_waits_for_a_server_that_is_starting(server, caplog, monkeypatch):
    async def start():
        try:
            await until(lambda: "waiting up to 30 s" in caplog.text)
        finally:
            await anyio.to_thread.run_sync(server.start)

    monkeypatch.setattr("fsm_actors.engine.logs._host_uses_structlog", lambda: False)
    url = server.new_url()
    server.stop()
    shop, _ = await together(DurableWorld(url).start(), start())
    await shop.aclose()


async def test_a_refusal_is_not_waited_out_and_promises_no_repeat(server):
    server.execute("CREATE ROLE guest LOGIN PASSWORD 'guest-word'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    for rest, cause in [("guest-word@{}/postgres", "permission denied"), ("guest-word@{}/none", "does not exist")]:
        with pytest.raises(Unavailable, match=f"failed .*{cause}.*a repeat will fail too"):
            await DurableWorld("postgresql://guest:" + rest.format(f"127.0.0.1:{server.port}")).start()
