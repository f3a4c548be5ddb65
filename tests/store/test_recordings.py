import asyncio
import random
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import anyio
import pytest

from fsm_actors import Chart, OnChange, SnapshotError, UsageError, World, load
from fsm_actors.errors import FsmWarning
from fsm_actors.store import Diverged, Replay, playback, record, resume
from tests.kept import seeded as worlds

KEPT = Path(__file__).parents[1] / "kept/67800e2/keeper-recording.db"


@pytest.mark.parametrize("seed", range(6))
def test_a_replay_shows_every_tick_back_and_forth(path, seed, monkeypatch):
    if seed % 2:  # so that seeks start from snapshots in memory too
        monkeypatch.setattr(playback, "_MARK_GAP", 0)
    charts = worlds.random_charts(seed)
    world, twin, digests = worlds.random_world(seed, charts), worlds.random_world(seed, charts), {}
    with record(world, path, check_every=5, snapshot_every=15):
        worlds.run_to(world, 48, seed)
    while twin.tick < 48:
        twin.step()
        digests[twin.tick] = twin.digest()
        if twin.tick % 4 == 0:
            worlds.disturb(twin, seed)
    assert twin.digest() == world.digest()
    with Replay(path, charts) as replay:
        assert (replay.first, replay.last) == (0, 48)
        for tick in random.Random(seed).sample(range(1, 48), 8):
            assert replay.seek(tick).digest() == digests[tick]
        assert replay.seek(from_start=True).digest() == world.digest()


def counter(step=1, name="counter"):
    chart = Chart(name, data={"n": 0})
    chart.state("idle").after(1, to="counting")
    chart.state("counting").every(0.5, do=f"n += {step}")
    return chart


def test_changed_code_is_found_at_its_first_tick_and_actor(path):
    world = World(rate=10, headless=True)
    world.spawn(counter(name="other"), "same")
    with record(world, path, check_every=1, snapshot_every=20):
        world.step(7)
        world.spawn(counter(), "late", {"n": 5}, on_error="restart")
        world.step(93)
    with Replay(path, [counter(2), counter(name="other")]) as replay:
        assert replay.seek(21)["late"].data.n == 5
        with pytest.raises(Diverged, match="at tick 22, in the actor 'late'") as caught:
            replay.seek(90)
    assert (caught.value.tick, caught.value.actors) == (22, ["late"])


def test_with_sparse_checks_the_stretch_is_named(path):
    world = World(rate=10, headless=True)
    world.spawn(counter())
    with record(world, path, check_every=10):
        world.after_tick(lambda world: None)
        world.step(50)
    with (
        Replay(path, [counter(2)]) as replay,
        pytest.raises(Diverged, match=r"between tick 11 and tick 20.*'counter-0'"),
    ):
        replay.seek()


def test_a_run_that_is_interrupted_between_ticks_ends_with_a_check(path):
    world = World(rate=10, headless=True)
    world.spawn(counter())
    with pytest.raises(KeyboardInterrupt), record(world, path, check_every=1000):
        world.step(50)
        raise KeyboardInterrupt
    with Replay(path, [counter(2)]) as replay, pytest.raises(Diverged):
        replay.seek()


def test_what_tick_hooks_keep_outside_the_world_costs_only_a_longer_seek(path):
    chart = Chart("clock", data={"n": 0})

    def setup(world):
        calls = iter(range(1000))
        world.after_tick(lambda world: world["clock"].set(n=next(calls)))

    world = World(headless=True)
    world.spawn(chart, "clock")
    setup(world)
    with record(world, path, snapshot_every=10):
        world.step(35)
    with Replay(path, [chart], setup=setup) as replay:
        assert replay.seek(33)["clock"].data.n == 31


@pytest.mark.parametrize("hook", ["before_tick", "after_tick", None])
def test_chart_files_and_their_reloads_are_in_the_recording(path, hook):
    def version(step):
        (file := path.with_name("counter.yaml")).write_text(f"data: {{n: 0}}\nupdate: n += {step}\n")
        return load(file)

    world = World(headless=True)
    world.spawn(version(1), "counter")
    if hook:
        getattr(world, hook)(lambda world: world.tick == 5 and world.reload(version(100)))
    with record(world, path, snapshot_every=4):
        world.step(5)
        if not hook:
            world.reload(version(100))
        world.step(5)
    with Replay(path) as replay:
        assert [replay.seek(tick)["counter"].data.n for tick in (10, 3, 7)] == [505, 3, 205]


@pytest.mark.parametrize("given", [False, True], ids=["from the file", "given"])
@pytest.mark.parametrize("seed", range(4))
def test_a_reload_of_equal_files_is_replayed_for_the_actors_that_it_reached(path, seed, given):
    def version(step):
        (file := path.with_name("counter.yaml")).write_text(f"data: {{t: 0.0}}\nupdate: t += {step} * dt\n")
        return load(file)

    dice, charts, world = random.Random(seed), [version(step) for step in (1, 1, 1, 2)], World(headless=True)
    world.spawn(charts[0]).pause()
    with record(world, path, check_every=1):
        for _ in range(12):
            world.spawn(dice.choice(charts), update=OnChange())
            world.step(2)
            world.reload(dice.choice(charts))
            world.step(2)
    with Replay(path, charts[:1] if given else []) as replay:
        assert replay.seek(from_start=True).digest() == world.digest()


def test_a_failure_is_replayed(path):
    chart = counter()
    chart["counting"].after(1, do="n = n // 0")
    world = World(rate=10, headless=True)
    world.spawn(chart)
    with pytest.raises(ZeroDivisionError), record(world, path):
        world.step(100)
    with Replay(path, [chart]) as replay:
        assert replay.seek().tick == 20
        assert [type(error) for error in replay.errors] == [ZeroDivisionError]


def test_input_that_cannot_be_recorded_is_refused_and_the_run_goes_on(path):
    world = World(headless=True)
    ref = world.spawn(counter())
    with record(world, path):
        with pytest.raises(SnapshotError, match=r"'event poke\.lock' of a message from outside"):
            ref.send_nowait("poke", lock=threading.Lock())
        world.step(100)
    with Replay(path, [counter()]) as replay:
        assert replay.seek().digest() == world.digest()


def client(outside, fetch=None):
    """Its handler, task and detached task all take in what no replay could work out."""
    chart = Chart("client", data={"seen": []}, parallel=True)

    async def flaky():
        outside.append("call")
        await asyncio.sleep(random.random() / 500)
        if random.random() < 0.4:
            raise ConnectionResetError("reset")
        return random.random()

    @chart.handle("fetch")
    async def handle(me):
        try:
            me.data.seen.append(await me.call(fetch or flaky))
        except ConnectionError as error:
            me.data.seen.append(str(error))
        return len(me.data.seen)

    chart.on("note", do="seen.append((event.value, me.now))")
    chart.state("polling").task(lambda me: poll(me))
    radio = chart.state("radio")
    radio.state("on").after(0.06, to="off").task(lambda me: listen(me), detached=True)
    radio.state("off").after(0.02, to="on")

    async def poll(me):
        while True:
            await me.sleep(0.03)
            me.send(me.ref, "note", value=me.random.random())

    async def listen(me):
        outside.append("listen")
        while True:
            me.send(me.ref, "note", value=random.random())
            await asyncio.sleep(0.01)

    return chart


@pytest.mark.asyncio
@pytest.mark.parametrize("headless", [False, True])
async def test_calls_threads_and_detached_tasks_are_replayed_without_running(path, headless):
    outside = []
    chart = client(outside)
    async with World(rate=200, headless=headless) as world:
        ref = world.spawn(chart, "client")
        async with record(world, path, check_every=1):
            for _ in range(8):
                await asyncio.to_thread(ref.send_threadsafe, "note", value=random.random())
                await ref.ask("fetch")
                await ref.wait_for("polling")
                await world.run(ticks=4)
            digest, seen = world.digest(), list(ref.data.seen)
    assert outside.count("call") == 8 and "listen" in outside
    outside.clear()
    with Replay(path, [chart]) as replay:
        replay.seek(replay.last // 2)
        replay.seek(3)
        world = replay.seek()
        assert (world.digest(), world["client"].data.seen, outside) == (digest, seen, [])


@pytest.mark.asyncio
async def test_a_live_resume_makes_open_calls_and_detached_tasks_again(path):
    outside, answer = [], asyncio.Event()

    async def fetch():
        await answer.wait()
        return "at last"

    chart = client(outside, fetch)
    async with World(rate=200) as world:
        await world.spawn(chart, "client").send("fetch")
        with record(world, path):
            await world.run(ticks=3)
    answer.set()
    async with World(rate=200) as world:
        ref = world.spawn(chart, "client")
        async with resume(world, path):
            assert world.tick >= 3 and not ref.data.seen
            await world.run(until=lambda _: "at last" in ref.data.seen and outside.count("listen") > 1, seconds=30)
            digest = world.digest()
    assert "at last" in ref.data.seen and outside.count("listen") > 1
    with Replay(path, [chart]) as replay:
        assert replay.seek(from_start=True).digest() == digest


@pytest.mark.asyncio
async def test_snapshots_wait_for_a_handler_and_warn(path):
    chart = Chart("sleeper", data={"n": 0})
    chart.state("a").on_update("n += 1")

    @chart.handle("nap")
    async def nap(me):
        await me.sleep(3)

    async with World(headless=True) as world:
        world.after_tick(lambda world: None)
        world.spawn(chart).send_nowait("nap")
        starved = pytest.warns(FsmWarning, match="no seek point after tick 0.*handler 'nap' of the actor 'sleeper-0'")
        with starved as caught, record(world, path, snapshot_every=50):
            await world.run(ticks=190)
    with closing(sqlite3.connect(path)) as db:
        assert [tick for (tick,) in db.execute("SELECT tick FROM snapshots")] == [0, 180, 190]
    assert len(caught) == 1


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_task_that_was_running_is_resumed_exactly_by_playing_it_again(path, backend):
    chart, calls = Chart("miner", data={"ore": 0}), []

    @chart.state("digging").task
    async def dig(me):
        depth = 0
        while True:
            depth += await me.call(lambda: calls.append(1) or 2)
            await me.sleep(1)
            me.data.ore += depth

    async def main():
        for begin in (record, resume):
            async with World(rate=10, headless=True) as world:
                miner = world.spawn(chart)
                async with begin(world, path):
                    await world.run(seconds=2.5)
        return miner.data.ore

    assert (anyio.run(main, backend=backend), len(calls)) == (2 + 4 + 6 + 8 + 10, 6)


def test_an_existing_file_is_replaced_only_by_force(path):
    path.write_text("precious")
    with pytest.raises(SnapshotError, match="exists already"):
        record(World(headless=True), path)
    assert path.read_text() == "precious"
    record(World(headless=True), path, force=True).close()
    assert [file.name for file in path.parent.iterdir()] == ["run.db"]
    with Replay(path) as replay, pytest.raises(UsageError, match="ticks 0 to 0"):
        replay.seek(1)


def test_a_full_disk_ends_the_run_and_leaves_the_file_whole(path):
    world = World(rate=10, headless=True)
    world.spawn(counter())
    with (
        pytest.raises(SnapshotError, match=r"disk is full.*whole up to tick \d+"),
        record(world, path, snapshot_every=1) as recorder,
    ):
        recorder.journal.file.db.execute("PRAGMA max_page_count = 8")
        world.step(10_000)
    with Replay(path, [counter()]) as replay:
        assert 0 < replay.seek(from_start=True).tick == recorder.saved_tick < world.tick


def test_a_damaged_recording_gives_one_line_or_the_right_world(path):
    rng, whole, refused = random.Random(1), KEPT.read_bytes(), 0
    with Replay(KEPT) as replay:
        digest = replay.seek().digest()
    used = [place for place, byte in enumerate(whole) if byte]
    for number in range(32):
        place = rng.choice(used)
        path.write_bytes(whole[:place] if number % 4 == 0 else whole[:place] + rng.randbytes(1) + whole[place + 1 :])
        try:
            with Replay(path) as replay:
                assert replay.seek(from_start=True).digest() == digest or replay.last < 40
        except SnapshotError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused > 10


@pytest.mark.parametrize("from_file", [False, True])
def test_charts_of_one_name_and_shape_stay_apart(path, from_file, monkeypatch):
    monkeypatch.setattr(playback, "_MARK_GAP", 0)
    (file := path.with_name("counter.yaml")).write_text("data: {n: 0}\nevery: {1s: {do: n += step}}\n")
    charts = [load(file, {"step": step}) if from_file else counter(step) for step in (1, 100)]
    for begin in (record, resume):
        world = World(rate=10, headless=True)
        slow, quick = map(world.spawn, charts)
        with begin(world, path):
            world.step(seconds=2)
    assert quick.data.n == 100 * slow.data.n > 0
    with Replay(path, charts) as replay:
        assert replay.seek().digest() == world.digest()


def test_a_seek_from_memory_tells_a_reloaded_chart_from_that_of_a_stopped_actor(path, monkeypatch):
    monkeypatch.setattr(playback, "_MARK_GAP", 0)
    monkeypatch.setattr(playback, "_MARK_SHARE", float("inf"))
    world, charts = World(rate=10, headless=True), [counter(1), counter(100)]
    living, world.shared.ended = world.spawn(charts[0], "living"), world.spawn(charts[0])
    with record(world, path, check_every=1000):
        world.shared.ended.stop()
        world.step()
        world.reload(charts[1])
        world.step(39)
    with Replay(path, charts) as replay:
        assert replay.seek()["living"].data.n == living.data.n == 600
        assert replay.seek(30)["living"].data.n == 400


def test_a_run_whose_file_was_edited_and_reloaded_is_resumed_with_the_edited_file(path):
    def version(step):
        (file := path.with_name("counter.yaml")).write_text(f"data: {{n: 0}}\nupdate: n += {step}\n")
        return load(file)

    world, second = World(headless=True), World(headless=True)
    world.spawn(version(1), "counter")
    with record(world, path, commit_every=0):
        world.step(5)
        world.reload(version(100))
        world.step(5)
        crashed = shutil.copy(path, path.with_name("crashed.db"))
    second.spawn(version(100), "counter")
    with resume(second, crashed):
        second.step()
    assert second["counter"].data.n == 605


def test_a_resume_parts_what_the_blackboard_held_twice_only_at_first(path):
    for begin in (record, resume):
        world = World(headless=True)
        world.shared.best = world.shared.latest = []
        if begin is record:
            world.shared.latest = [1]
        with begin(world, path):
            assert (world.shared.best, world.shared.latest) == ([], [1])


def test_a_resume_with_no_block_says_so(path):
    record(World(headless=True), path).close()
    with pytest.raises(UsageError, match="with resume"):
        resume(World(headless=True), path).close()


def test_data_that_comes_to_be_held_elsewhere_costs_only_seek_points(path):
    chart = counter()
    chart["counting"].on_enter(lambda me: setattr(me.shared, "index", [me.data]))
    world = World(rate=10, headless=True)
    world.spawn(chart)
    with (
        pytest.warns(FsmWarning, match="no seek point after tick 0.*holds that very"),
        record(world, path, snapshot_every=5),
    ):
        world.step(40)
    with Replay(path, [chart]) as replay:
        assert replay.seek().shared.index[0].n == 6
    with pytest.raises(SnapshotError, match="holds that very object"):
        record(world, path, force=True)


@pytest.mark.asyncio
async def test_a_snapshot_waits_for_the_outcome_of_a_handler_that_has_returned(path):
    chart = Chart("worker", data={"n": 0})

    @chart.handle("work")
    async def work(me):
        me.data.n += 1

    async with World(headless=True, max_rounds=1) as world:
        worker = world.spawn(chart)
        with record(world, path, snapshot_every=1):
            for ticks in (1, 2, 3) * 3:
                worker.send_nowait("work")
                await world.run(ticks=ticks)
            digest = world.digest()
    with Replay(path, [chart]) as replay:
        assert replay.seek().digest() == digest


@pytest.mark.asyncio
async def test_a_cancelled_task_whose_end_is_in_the_mail_ends_once_after_a_restore():
    chart = Chart("worker")
    chart.state("busy").on("leave", to="idle").task(lambda me: work(me))
    chart.state("idle")

    async def work(me):
        me.send(me.ref, "leave")
        me.ref.pause()
        me.emit("progress")

    async with World(headless=True) as world:
        world.spawn(chart)
        await world.run(ticks=1)
        saved = world.snapshot()
    assert [letter["control"] for letter in saved["actors"][0]["held"]] == ["act", "task_ended"]
    assert World.restore(saved, [chart], headless=True).snapshot() == saved
