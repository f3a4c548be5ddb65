"""Resuming under other code than was recorded, and replaying what comes of that."""

import sqlite3
import warnings
from contextlib import closing
from functools import partial

import pytest

from fsm_actors import Chart, SnapshotError, World, load
from fsm_actors.errors import FsmWarning, UnknownName, UsageError
from fsm_actors.store import Diverged, Replay, record, resume

pytestmark = pytest.mark.filterwarnings("error::fsm_actors.errors.FsmWarning")


def order(fee=1, paid="paid", total="total", ships_after=60):
    chart = Chart("order", {total: 0, "shipped_at": 0.0})
    chart.state("new").on("pay", to=paid, do=f"{total} += 100 + {fee}")
    chart.state(paid).after(ships_after, to="shipped", do="shipped_at = me.now")
    chart.state("shipped")
    return chart


def shop(chart):
    world = World(rate=10, headless=True)
    world.spawn(chart, "first")
    return world


def crash(recorder):
    """Leaves the file as a killed process would."""
    recorder.journal.close(None, cut_short=True)


def crashed_shop(path, chart, **options):
    """Its last snapshot is at tick 10. After that come a set, a spawn and a payment, and it ends at tick 15."""
    recorder = record(world := shop(chart), path, snapshot_every=10, commit_every=0, **options)
    world["first"].send_nowait("pay")
    world.step(10)
    world["first"].set(total=7)
    world.spawn(chart, "second", {"total": 1000}).send_nowait("pay")
    world.step(5)
    crash(recorder)
    return world


def log_of(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT * FROM log").fetchall()


@pytest.mark.parametrize("check_every", [None, 15])
def test_a_crashed_run_goes_on_under_mended_code_and_both_runs_replay(path, check_every):
    old, new = order(), order(fee=5)
    crashed_shop(path, old, check_every=check_every)
    before, world = log_of(path), shop(new)
    cost = r"first in the actor 'second'.* snapshot at tick 10.* ticks 11 to 15 and 3 of 3 inputs"
    with pytest.warns(FsmWarning, match=cost), resume(world, path):
        assert (world.tick, world["second"].data.total) == (15, 1105)
        world.step(5)
    assert log_of(path)[: len(before)] == before
    with Replay(path, [old, new]) as replay:
        totals = [replay.seek(tick)["second"].data.total for tick in (12, 16, 15, 20, 17, 13)]
        assert totals == [1101, 1105, 1101, 1105, 1105, 1101]
        assert replay.seek(from_start=True).digest() == world.digest()
    with Replay(path, [new]) as replay:
        assert replay.seek(16)["second"].data.total == 1105
        with pytest.raises(Diverged):
            replay.seek(from_start=True)
    with resume(again := shop(new), path):
        assert again.digest() == world.digest()


def test_the_same_code_resumes_with_no_warning(path):
    digest = crashed_shop(path, order()).digest()
    with resume(world := shop(order()), path):
        assert world.digest() == digest


def test_the_warning_made_an_error_leaves_the_file_as_it_was(path):
    crashed_shop(path, order())
    before = path.read_bytes()
    with pytest.raises(FsmWarning), resume(shop(order(fee=5)), path):
        pass
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_renames_reach_the_snapshot_and_the_inputs_after_it(path):
    charts = [order(), order(paid="settled", total="sum")]
    crashed_shop(path, charts[0])
    with pytest.raises(SnapshotError, match="rename_states"), resume(shop(order(paid="settled")), path):
        pass
    with pytest.raises(UnknownName, match="did you mean 'sum'"):
        resume(shop(charts[1]), path, rename_fields={"total": "summ"})
    with pytest.raises(UnknownName, match="did you mean 'settled'"):
        resume(shop(charts[1]), path, rename_states={"paid": "setled"})
    renames = {"rename_states": {"paid": "settled"}, "rename_fields": {"total": "sum"}}
    with pytest.warns(FsmWarning, match="3 of 3 inputs"), resume(world := shop(charts[1]), path, **renames):
        assert [(ref.states, ref.data.sum) for ref in world.actors] == [(["settled"], 7), (["settled"], 1101)]
        world.step(seconds=60)
        assert world["first"].data.shipped_at == 60
    with Replay(path, charts) as replay:
        assert replay.seek(from_start=True).digest() == world.digest()


def test_renames_cost_a_closed_run_nothing(path):
    charts = [order(), order(paid="settled")]
    with record(world := shop(charts[0]), path):
        world["first"].send_nowait("pay")
        world.step(5)
    for _ in range(2):  # the renames may stay in a program that is started again
        with resume(world := shop(charts[1]), path, rename_states={"paid": "settled"}):
            assert world["first"].states == ["settled"]
            world.step(5)
    with Replay(path, charts) as replay:
        assert [replay.seek(tick)["first"].states for tick in (5, 6)] == [["paid"], ["settled"]]
        assert replay.seek(from_start=True).digest() == world.digest()


def test_what_new_code_has_due_in_ticks_that_were_jumped_over_is_on_time(path):
    recorder = record(world := shop(order()), path, commit_every=0)
    world["first"].send_nowait("pay")
    world.step(seconds=30)
    crash(recorder)
    with pytest.warns(FsmWarning), resume(world := shop(order(ships_after=2)), path):
        assert (world.now, world["first"].data.shipped_at) == (30, 2)


def test_mail_that_new_code_adds_is_handled_in_its_tick_and_mail_to_no_one_is_counted(path):
    def version(mended):
        chart = Chart("relay", {"heard": []})
        chart.on("echo", do="heard.append(round(me.now * 10))")
        chart.on("ping", do=lambda me: mended and me.send(me.ref, "echo"))
        chart.on("quit", do=lambda me: mended and me.stop())
        return chart

    recorder = record(world := shop(chart := version(False)), path, commit_every=0)
    other = world.spawn(chart, "other")
    other.send_nowait("quit")
    for _ in range(3):
        world.step()
        world["first"].send_nowait("ping")
    other.send_nowait("ping")
    world.step()
    crash(recorder)
    with pytest.warns(FsmWarning, match="5 of 6 inputs.*are lost.*: 1"), resume(world := shop(version(True)), path):
        assert world["first"].data.heard == [1, 2, 3]


def from_file(path, text):
    (file := path.with_name("order.yaml")).write_text(text)
    return load(file)


SWAPPED = "data: {a: 1, b: 2}\nstates: {left: {on: {go: right}}, right: {}}\n"


@pytest.mark.parametrize("by", ["reload", "resume"])
def test_the_renames_of_a_chart_file_are_recorded_and_apply_once(path, by):
    renames = {"rename_states": {"left": "right", "right": "left"}, "rename_fields": {"a": "b", "b": "a"}}
    recorder = record(world := shop(from_file(path, SWAPPED)), path, commit_every=0)
    world["first"].send_nowait("go")
    world.step(3)
    edited = from_file(path, SWAPPED + "# edited\n")
    if by == "reload":
        world.reload(edited, **renames)
        world.step()
    crash(recorder)
    with resume(world := shop(edited), path, **renames):
        assert (world["first"].states, world["first"].data.a) == (["left"], 2)
        world.step()
    with Replay(path) as replay:
        assert replay.seek(from_start=True).digest() == world.digest()


def test_a_run_that_a_chart_file_made_fail_is_taken_up_before_the_failure(path):
    text = "data: {n: 0}\non: {share: {do: n += 12 // %s}}\n"
    world = shop(from_file(path, text % "event.among"))
    with pytest.raises(ZeroDivisionError), record(world, path):
        for among in (3, 0):
            world["first"].send_nowait("share", among=among)
            world.step(2)
    world = shop(from_file(path, text % "(event.among or 1)"))
    with pytest.warns(FsmWarning, match="2 of 2 inputs"), resume(world, path):
        world.step(2)
        assert world["first"].data.n == 16
    with Replay(path) as replay:
        assert replay.seek(2)["first"].data.n == 4
        assert replay.seek(from_start=True).digest() == world.digest()


def fetcher(pages, fetched, weight=1):
    chart = Chart("fetcher", {"got": []})

    async def fetch(page):
        fetched.append(page)
        return page.upper()

    @chart.task
    async def crawl(me):
        for page in pages:
            me.data.got.append(await me.call(fetch, page) * weight)
            await me.sleep(0.5)
            await me.sleep(0.5)
        await me.sleep(1000)

    return chart


@pytest.mark.asyncio
async def test_a_result_that_went_to_other_arguments_before_any_check_differed_is_counted(path):
    async with shop(fetcher("a", [])) as world, record(world, path):
        await world.run(ticks=1)
    with pytest.raises(Diverged, match="fetch by 'first'"):
        async with shop(fetcher("x", [], 2)) as world, resume(world, path):
            pass
    with pytest.warns(FsmWarning, match="call with other arguments: 1"):
        async with shop(fetcher("x", [], 2)) as world, resume(world, path, repeat_calls=True):
            assert world["first"].data.got == ["AA"]


@pytest.mark.asyncio
async def test_a_recorded_result_goes_only_to_the_same_call_through_several_changes(path):
    fetched, digests, said, repeating = [], [], [], partial(resume, repeat_calls=True)
    charts = [fetcher("abc", fetched), fetcher("abc", fetched, 2), fetcher("axc", fetched, 3)]
    for begin, chart in [(record, charts[0]), (resume, charts[1]), (resume, charts[1]), (repeating, charts[2])]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            async with shop(chart) as world, begin(world, path, check_every=1):
                await world.run(seconds=3)
                digests.append((world.tick - 1, world["first"].data.got.copy(), world.digest()))
        said.append(" ".join(str(one.message) for one in caught))
    assert [got for _, got, _ in digests[1:]] == [["AA", "BB", "CC"], ["AA", "BB", "CC"], ["AAA", "XXX", "CCC"]]
    assert fetched == ["a", "b", "c", "x", "c"]
    assert ["differs" in one for one in said] == [False, True, False, True] and "made twice: 2" in said[3]
    with Replay(path, charts) as replay:
        assert [replay.seek(tick)["first"].data.got for tick, _, _ in digests] == [got for _, got, _ in digests]
        assert replay.seek(from_start=True).digest() == digests[-1][2]


def subscription(days, charges, fee=1):
    chart = Chart("subscription", {"paid": 0})
    chart.state("trial").after(days, to="charging", id="charge")

    async def gateway(name, day):
        charges.append((name, day))

    @chart.state("charging").task(done="active")
    async def charge(me):
        await me.call(gateway, me.ref.name, me.now)
        me.data.paid += fee
        await me.sleep(1)

    chart.state("active")
    return chart


async def crash_after_a_charge(path, charges):
    async with shop(subscription(14, charges)) as world:
        recorder = record(world, path, commit_every=0, snapshot_every=10**6)
        await world.run(seconds=16)
        crash(recorder)


@pytest.mark.asyncio
@pytest.mark.parametrize("days", [10, 20])
async def test_a_recorded_call_is_repeated_only_by_consent(path, days):
    await crash_after_a_charge(path, charges := [])
    before = path.read_bytes()
    with pytest.raises(Diverged, match=r"gateway by 'first'.*earlier=.*repeat_calls=True") as refusal:
        async with shop(subscription(days, charges)) as world, resume(world, path):
            pass
    assert (refusal.value.actors, charges, path.read_bytes()) == (["first"], [("first", 14)], before)
    with pytest.warns(FsmWarning, match="made twice: 1"):
        async with shop(subscription(days, charges)) as world, resume(world, path, repeat_calls=True):
            await world.run(seconds=0.5)
    async with shop(subscription(days, charges)) as world, resume(world, path):  # the consent is in the file
        await world.run(seconds=10)
    assert charges == [("first", 14), ("first", days)]


@pytest.mark.asyncio
@pytest.mark.parametrize("days", [10, 20])
async def test_with_the_earlier_chart_no_call_is_repeated_and_the_new_one_takes_over(path, days):
    await crash_after_a_charge(path, charges := [])
    old, new = subscription(14, charges), subscription(days, charges)
    for _ in range(2):  # the argument may stay in a program that is started again
        async with shop(new) as world, resume(world, path, earlier=[old]):
            await world.run(seconds=30)
            assert (world["first"].chart, world["first"].data.paid, charges) == (new, 1, [("first", 14)])
            digest = world.digest()
    with Replay(path, [old, new]) as replay:
        assert replay.seek(from_start=True).digest() == digest
    with pytest.raises(UsageError, match="no successor"):
        resume(World(rate=10, headless=True), path, earlier=[old])


@pytest.mark.asyncio
async def test_a_task_that_a_changed_chart_starts_anew_is_named(path):
    charges, said = [], r"task '.*charge' of 'charging' starts anew.*\(2 actors\)"
    async with shop(chart := subscription(1, charges)) as world:
        world.spawn(chart)
        await world.run(seconds=1.5)
        saved = world.snapshot()
        world.reload(subscription(2, charges))  # the task is the same, and runs on
        with pytest.raises(FsmWarning, match=said):
            world.reload(subscription(2, charges, fee=2))
        await world.run(seconds=5)
        assert len(charges) == 2
    World.restore(saved, [chart], headless=True)
    (wider := subscription(1, charges)).state("cancelled")
    with pytest.warns(FsmWarning, match=said):
        World.restore(saved, [wider], headless=True)
